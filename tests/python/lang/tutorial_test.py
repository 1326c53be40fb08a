import re
import runpy
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "tutorial.md"


def test_the_tutorial_runs_and_ends_as_it_says(tmp_path, capsys):
    text = PAGE.read_text()
    program = tmp_path / "tutorial.py"
    program.write_text("\n\n".join(re.findall(r"```python\n(.*?)```", text, re.S)))
    runpy.run_path(str(program))
    (shown,) = re.findall(r"```text\n(.*?)```", text, re.S)
    assert capsys.readouterr().out.replace(f"{tmp_path}/", "").split() == shown.split()
