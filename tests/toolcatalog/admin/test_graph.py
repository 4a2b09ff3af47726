from hypothesis import given
from hypothesis import strategies as st

from toolcatalog.admin.graph import connected, places


@given(st.lists(st.sets(st.integers(0, 12), max_size=3), max_size=14))
def test_every_tool_has_a_place_of_its_own_to_the_right_of_its_prerequisites(wishes):
    needs = {tool: {n for n in wished if n < tool} for tool, wished in enumerate(wishes)}
    groups = list(connected(needs))
    assert sorted(tool for group in groups for tool in group) == list(needs)
    for group in groups:
        placed = places(group, needs)
        assert len(set(placed.values())) == len(group)
        assert all(placed[n][0] < placed[tool][0] for tool in group for n in needs[tool])
