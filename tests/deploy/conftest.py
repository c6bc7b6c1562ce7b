from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def secured(own_kafka, tmp_path_factory):
    """Apache Kafka with TLS, SASL and an authorizer."""
    from tests.deploy.secured import Acls, Credentials, broker_options, token_endpoint

    credentials = Credentials(tmp_path_factory.mktemp("secrets"))
    with token_endpoint(credentials) as token_url, own_kafka(**broker_options(credentials)) as kafka:
        yield SimpleNamespace(
            kafka=kafka, credentials=credentials, token_url=token_url, acls=Acls(kafka.bootstrap_servers)
        )
