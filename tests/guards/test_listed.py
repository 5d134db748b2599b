from tests.guards.run import GUARDS
from tests.support.world import ROOT


def test_every_listed_safeguard_is_still_in_the_source():
    assert [
        g["old"]
        for g in GUARDS
        if (ROOT / "installkit" / g["file"]).read_text().count(g["old"]) != 1
    ] == []
