ARG PYTHON_VERSION=3.11

FROM python:${PYTHON_VERSION}-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY connectors connectors
COPY detector detector
RUN python -m venv /opt/detector \
    && /opt/detector/bin/pip install --no-cache-dir --constraint constraints.txt ".[registry]"

FROM python:${PYTHON_VERSION}-slim
COPY --from=build /opt/detector /opt/detector
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin detector \
    && install -d -o 10001 -g 0 -m 0770 /var/cache/detector
# Kernels are compiled at the first start, for the CPU that runs them. Nothing else is written.
ENV PATH=/opt/detector/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/detector \
    DETECTOR_HTTP_LISTEN=0.0.0.0:9464
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["detector"]
CMD ["run", "/etc/detector/config.yaml"]
