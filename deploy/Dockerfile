# From the project's root: docker build -f deploy/Dockerfile -t pumice:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY conf conf
COPY framework framework
COPY plugins plugins
RUN python -m venv /opt/pumice && /opt/pumice/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/pumice /opt/pumice
# The root is read-only at run time, and the base image comes without bytecode.
RUN python -m compileall -q -x /test/ /usr/local/lib/python3.11
ENV PATH=/opt/pumice/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 65532:65532
ENTRYPOINT ["pumice"]
CMD ["run"]
