# One image for every role. From the root of a clone:
#   docker build --file deploy/Dockerfile --tag ndr:0.3.0 .

FROM python:3.11-slim AS build
WORKDIR /build
COPY pyproject.toml LICENSE README.md requirements.lock ./
COPY ndr_core ndr_core
COPY workers workers
COPY migrations migrations
RUN pip wheel --no-deps --wheel-dir wheels .
RUN python -m venv --without-pip /opt/ndr
RUN pip --python /opt/ndr/bin/python install --constraint requirements.lock wheels/ndr-*.whl

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/ndr --shell /usr/sbin/nologin ndr
# A new volume takes its owner from the folder that it covers.
RUN install --directory --owner 10001 --group 10001 --mode 700 /var/lib/ndr /var/lib/ndr/blobs /var/cache/ndr /backups
COPY --from=build /opt/ndr /opt/ndr
ENV PATH=/opt/ndr/bin:$PATH NDR_DATA_DIR=/var/lib/ndr NUMBA_CACHE_DIR=/var/cache/ndr NDR_HOST=0.0.0.0 NDR_LOG_FORMAT=json
USER 10001:10001
WORKDIR /var/lib/ndr
# Compiles the matcher, so that a new worker is ready in seconds. On another kind of processor it compiles again.
RUN python -c "from ndr_core import Matcher, Model, runtime; runtime.warm_up(Matcher(Model.load()))"
EXPOSE 8470
ENTRYPOINT ["ndr"]
CMD ["up"]
