# The tag names the chip: a3 for 910C, 910b or 310p.
ARG CANN_IMAGE=ascendai/cann:9.0.0-a3-ubuntu22.04-py3.11
FROM ${CANN_IMAGE}

# The engine is built when the container first starts, because only then is the driver there.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates g++ git \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /usr/src/omni-ascend
COPY pyproject.toml README.md LICENSE models.lock ./
COPY cmake_presets cmake_presets
COPY omni_ascend omni_ascend

# pip reads this, for those who need a mirror.
ARG PIP_INDEX_URL
# An environment of its own leaves the packages that CANN pins alone.
RUN python3 -m venv /opt/omni-ascend \
    && /opt/omni-ascend/bin/pip install --no-cache-dir .

ENV PATH=/opt/omni-ascend/bin:${PATH} \
    OMNI_ASCEND_HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 28099
ENTRYPOINT ["omni-ascend"]
CMD ["up", "--host", "0.0.0.0"]
