# docker build --target slim --tag adaptctl:slim .    what a site needs, on a CPU, with no torch
# docker build --target full --tag adaptctl .         everything; run it with --gpus all for CUDA

FROM python:3.14-slim-trixie AS source
ENV PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY . .

FROM source AS slim-packages
RUN scripts/install-slim /opt/adaptctl av

FROM source AS full-packages
# torch's wheels bring CUDA and cuDNN, which onnxruntime loads too. The host supplies only the driver.
RUN python -m venv /opt/adaptctl \
    && /opt/adaptctl/bin/python -m pip install --constraint locks/full.txt ".[flower,ray,video]"

FROM python:3.14-slim-trixie AS runtime
# Anyone may write to the home folder, so that --user with the host's own id works too.
RUN useradd --uid 1000 --create-home adaptctl \
    && chmod 1777 /home/adaptctl \
    && install --directory --owner adaptctl /data
ENV PATH=/opt/adaptctl/bin:$PATH HOME=/home/adaptctl USER=adaptctl
USER 1000
WORKDIR /data
ENTRYPOINT ["adaptctl"]
CMD ["--help"]

FROM runtime AS slim
COPY --from=slim-packages /opt/adaptctl /opt/adaptctl

FROM runtime AS full
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=full-packages /opt/adaptctl /opt/adaptctl
