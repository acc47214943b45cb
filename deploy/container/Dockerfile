# From the repository's root:
#   docker build --file deploy/container/Dockerfile --tag pipeline .
FROM python:3.12-slim-bookworm AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/pipeline UV_PYTHON_DOWNLOADS=never UV_LINK_MODE=copy
WORKDIR /source
RUN pip install --no-cache-dir uv==0.14.0
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-dev --no-install-project
COPY pipeline pipeline
COPY cli cli
RUN uv sync --locked --no-dev --no-editable

FROM python:3.12-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp pipeline \
    && install --directory --owner pipeline --group pipeline /lab
COPY --from=build /opt/pipeline /opt/pipeline
COPY deploy/dask.yaml /etc/dask/pipeline.yaml
# Caches go to /tmp, so that any user ID and a read-only root file system will do.
ENV PATH=/opt/pipeline/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba OPENBLAS_NUM_THREADS=1
USER 10001:10001
WORKDIR /lab
ENTRYPOINT ["pipeline"]
CMD ["--help"]
