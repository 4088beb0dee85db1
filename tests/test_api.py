import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_api_reference_is_up_to_date():
    script = ROOT / "tools" / "api_reference.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
