"""The worker as a process: its connection, signals and HTTP server."""

import logging
import os
import signal
import threading
from types import FrameType
from typing import Final

from detector.cluster.client import connect
from detector.scoring.trial import try_custom_steps
from detector.settings import Settings
from detector.worker.allocation import tune_for_batches
from detector.worker.telemetry.health import Health, serve
from detector.worker.worker import Worker, metrics_for

logger = logging.getLogger(__name__)

# Within Kubernetes' default grace period. Ending at any moment is safe; a clean end only hands over sooner.
SHUTDOWN_SECONDS: Final = 25.0


def run_service(settings: Settings, stop_at_end: bool) -> None:
    metrics, health = metrics_for(settings), Health()
    worker: Worker | None = None

    def stop(number: int, frame: FrameType | None) -> None:
        if worker is None:
            raise SystemExit(0)
        # An exception raised here could leave `consume`, and take a batch with it.
        worker.stop()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        watchdog = threading.Timer(SHUTDOWN_SECONDS, _give_up)
        watchdog.daemon = True
        watchdog.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    with serve(settings.http.listen, metrics.registry, health) as port:
        if port:
            logger.info("Serving /metrics, /healthz and /readyz on port %d.", port)
        for pipeline in settings.pipelines:
            try_custom_steps(pipeline)
        with connect(settings) as broker:
            worker = Worker(settings, broker, stop_at_end=stop_at_end, metrics=metrics, health=health)
            tune_for_batches()
            worker.run()
    logger.info("Stopped.")


def _give_up() -> None:
    logger.error("The broker did not answer while the worker was stopping. Ending without leaving the group.")
    os._exit(1)
