"""Released names on the command line that mention a package."""

ENV_FILE_FLAG = "--deepspeed-env"
ENV_FILE = ".deepspeed_env"
ENV_FILE_MALFORMED = "deepspeed-env-malformed"
