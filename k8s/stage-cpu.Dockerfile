# From the repository's root: docker build -f k8s/stage-cpu.Dockerfile -t worldloom-stage-cpu:0.2.0 .
# For pocket on x86-64 CPUs: the Triton server that the tests run, without CUDA.
FROM python:3.11.13-slim-bookworm

RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch==2.13.0
COPY pyproject.toml README.md LICENSE constraints.txt constraints-cpu.txt /src/
COPY services /src/services
COPY kernels /src/kernels
COPY loadtest /src/loadtest
COPY training /src/training
COPY gpucheck /src/gpucheck
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint /src/constraints-cpu.txt "/src[cluster,triton-server,voice]" \
    && useradd --uid 10001 --home-dir /tmp worldloom

ENV HOME=/tmp
USER 10001
CMD ["worldloom", "stage", "--help"]
