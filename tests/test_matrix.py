import yaml

from tools.matrix.run import PAGE, ROOT, published_lines

ROWS = yaml.safe_load((ROOT / "tools/matrix/rows.yaml").read_text())


def test_every_row_has_its_line_in_the_table():
    assert list(published_lines(PAGE.read_text(), ROWS)) == list(range(1, len(ROWS) + 1))


def test_no_line_is_kept_for_another_row():
    inserted = {"recipe": "mpi4py", "python": "3.9"}
    assert list(published_lines(PAGE.read_text(), [*ROWS[:2], inserted, *ROWS[2:]])) == [1, 2]
