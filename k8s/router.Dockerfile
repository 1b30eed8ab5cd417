# From the repository's root: docker build -f k8s/router.Dockerfile -t worldloom-router:0.2.0 .
FROM python:3.11.13-slim-bookworm

COPY constraints.txt k8s/router-requirements.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt --requirement /src/router-requirements.txt
COPY pyproject.toml README.md LICENSE /src/
COPY services /src/services
COPY kernels /src/kernels
COPY loadtest /src/loadtest
COPY training /src/training
COPY gpucheck /src/gpucheck
# Without its dependencies, which include torch.
RUN pip install --no-cache-dir --no-deps /src && useradd --uid 10001 --home-dir /tmp worldloom

ENV HOME=/tmp
USER 10001
CMD ["worldloom", "serve"]
