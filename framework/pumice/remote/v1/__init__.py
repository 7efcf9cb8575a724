"""Generated from protos/pumice/remote/v1 by protos/generate.sh."""
