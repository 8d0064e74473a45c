#!/bin/sh
# Starts distributed.py on 2 ranks of this machine. They meet through files and talk over loopback,
# because torchrun's usual TCP store would listen on every interface.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export GLOO_SOCKET_IFNAME=lo TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
# This module is torchrun.
"${PYTHON:-python3}" -m torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1 \
  --rdzv-backend c10d --rdzv-conf store_type=file --rdzv-endpoint "$scratch/launcher" \
  "$(dirname "$0")/distributed.py" "$scratch"
