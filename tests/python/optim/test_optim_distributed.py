from pathlib import Path

from support import python


def test_fsdp2_checkpoints_and_zero_on_two_ranks(tmp_path):
    python(Path(__file__).with_name("two_ranks.py"), tmp_path, timeout=300)
