from hypothesis import given
from hypothesis import strategies as st

from toolcatalog.admin.parameter_rows import choices_in, edited, rows_of

WORDS = st.text(',"a b\n，1', max_size=5)  # noqa: RUF001
SIMPLE = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["string", "integer", "number", "boolean", ["string", "null"]]),
        "description": WORDS,
        "enum": st.lists(WORDS | st.integers() | st.none(), max_size=3),
        "minLength": st.just(1),
    },
)
PROPERTIES = st.dictionaries(
    st.sampled_from("abc"),
    st.booleans() | SIMPLE | st.fixed_dictionaries({"type": st.just("array"), "items": SIMPLE}),
)
BINDINGS = st.sampled_from(["user.id", "results.x.y", 'results."x-y"[0]', "`1`", " user.email\n"])


@given(PROPERTIES, st.dictionaries(st.sampled_from("abc"), BINDINGS))
def test_rows_that_are_not_edited_change_nothing(properties, bindings):
    schema = {"properties": properties, "required": sorted(properties)[:1], "title": "T"}
    bindings = {name: source for name, source in bindings.items() if name in properties}
    assert edited(schema, bindings, rows_of(schema, bindings)) == (schema, bindings)


@given(PROPERTIES)
def test_a_new_name_and_description_keep_the_rest_of_a_parameter(properties):
    schema = {"properties": properties}
    rows = [
        row | {"name": row["name"].upper(), "description": "New."} for row in rows_of(schema, {})
    ]
    assert edited(schema, {}, rows)[0]["properties"] == {
        name.upper(): (about if isinstance(about, dict) else {}) | {"description": "New."}
        for name, about in properties.items()
    }


def test_choices_are_read_as_people_type_them():
    assert choices_in({"type": "string", "choices": " 开，关 ,,开"}) == ["开", "关"]  # noqa: RUF001
    assert choices_in({"type": "string", "choices": '"a, b", 1'}) == ["a, b", "1"]
    assert choices_in({"type": "number[]", "choices": "1, 2.5"}) == [1, 2.5]
