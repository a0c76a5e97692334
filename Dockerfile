FROM python:3.11-slim

# Empty: hosted models only, with no torch. `cpu` adds local models, and `cuda` adds them for NVIDIA GPUs.
ARG TORCH=cpu

ENV PIP_NO_CACHE_DIR=1
# An argument, so that it does not bind what is installed on top of this image.
ARG PIP_CONSTRAINT=/source/constraints.txt
COPY constraints.txt /source/
# torchvision must come from the same index as torch, whose version decides its own.
RUN case "$TORCH" in \
      cpu) pip install torch torchvision --extra-index-url https://download.pytorch.org/whl/cpu ;; \
      cuda) pip install torch torchvision ;; \
      "") ;; \
      *) echo "TORCH must be cpu, cuda or empty" >&2; exit 1 ;; \
    esac
COPY . /source
RUN pip install "/source[azure,bedrock${TORCH:+,local}]" \
    && useradd --uid 10001 --create-home occuaudit \
    && install --directory --owner occuaudit /data

USER 10001
WORKDIR /data
ENV OCCUAUDIT_DATA_DIR=/data HF_HOME=/data/huggingface XDG_DATA_HOME=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/health', trust_env=False).raise_for_status()"]
# Listening beyond loopback needs OCCUAUDIT_API_KEY.
ENTRYPOINT ["occuaudit"]
CMD ["serve", "--host", "0.0.0.0"]
