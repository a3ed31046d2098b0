//! What is read from a file. kubectl 1.34 gives the same values, and refuses the same text.

#![cfg(test)]

use std::{fs, io};

use flotilla_manifests::{Error, Problem, files, read};
use proptest::prelude::*;
use serde_json::{Value, json};

fn objects(text: impl AsRef<[u8]>) -> Value {
    let manifests = read(text.as_ref()).unwrap().manifests;
    (manifests.into_iter().map(|manifest| manifest.object)).collect()
}

fn value(text: &str) -> Value {
    objects(format!("v: {text}"))[0]["v"].take()
}

fn problem(text: impl AsRef<[u8]>) -> (usize, Problem) {
    match read(text.as_ref()) {
        Err(Error::Malformed { line, problem }) => (line, problem),
        other => panic!("{other:?}"),
    }
}

fn ignored_lines(text: &str) -> Vec<usize> {
    let ignored = read(text.as_bytes()).unwrap().ignored;
    ignored.iter().map(|ignored| ignored.line).collect()
}

#[test]
fn scalars_have_their_yaml_1_1_types() {
    assert_eq!(
        value("[0644, 0o17, -0x1f, 0b11, 1_000, 089, +5, 1e3, 2.0, .5, yes, Off, n, ~, NULL]"),
        json!([420, 15, -31, 3, 1000, 89, 5, 1000, 2, 0.5, true, false, false, null, null])
    );
    for text in ["tRUE", "nULL", "1:30", "2001-01-01", "1e400", "_1", "inf", "-inf", "0x+1"] {
        assert_eq!(value(text), text);
    }
    assert_eq!(
        value(r#"["yes", '0644', !!str 5, !!int "5", !!binary aGk=, !own 5]"#),
        json!(["yes", "0644", "5", 5, "hi", "5"])
    );
    assert_eq!(value("{0x10: a, on: b}"), json!({"16": "a", "true": "b"}));
}

#[test]
fn a_merge_overwrites_the_keys_above_it() {
    let text = "a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}\nc: {x: 2, <<: *a}\nd: {<<: [{x: 3}, *a]}";
    let merged = |x| json!({"x": x, "z": 1});
    let expected = json!([{"a": merged(1), "b": merged(2), "c": merged(1), "d": merged(3)}]);
    assert_eq!(objects(text), expected);
    assert_eq!(ignored_lines(text), [3]);
}

#[test]
fn white_space_is_as_free_as_kubectl_leaves_it() {
    let text =
        "a: &k 'x'#one\n*k: [1,#two\n \t2]#three\nb:\t{*k: é}\nc: d\n \t\ne: |#four\n  f\n  \t#\n";
    assert_eq!(
        objects(text),
        json!([{"a": "x", "x": [1, 2], "b": {"x": "é"}, "c": "d", "e": "f\n\t#\n"}])
    );
}

#[test]
fn what_kubectl_drops_in_silence_is_pointed_out() {
    let text = "---\na: {x: 1}\na: {z: 2}\n...\nb: 1\n---\nc: 1\n...\n";
    assert_eq!(objects(text), json!([{"a": {"z": 2}}, {"c": 1}]));
    assert_eq!(ignored_lines(text), [3, 5]);
}

#[test]
fn encodings_and_line_endings_make_no_difference() {
    let text = "a: |\n  é\n  b\n---\nc: 1\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    for bytes in [
        text.trim_end().into(),
        windows.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_eq!(objects(bytes), json!([{"a": "é\nb\n"}, {"c": 1}]));
    }
}

#[test]
fn objects_are_located_by_line_document_and_item() {
    let places = |text: &str| -> Vec<_> {
        let manifests = read(text.as_bytes()).unwrap().manifests;
        (manifests.iter().map(|one| (one.line, one.document, one.item))).collect()
    };
    assert_eq!(
        places("# head\n---\n\na: 1\n--- # note\nnull\n---\nitems: [{}, {}]\n---\n"),
        [(4, 1, None), (8, 2, Some(1)), (8, 2, Some(2))]
    );
    assert_eq!(places("\n{\n}\n\n{}{}"), [(2, 1, None), (5, 2, None), (5, 3, None)]);
}

#[test]
fn json_may_be_a_stream_or_give_way_to_yaml() {
    let both = json!([{"a": 1}, {"a": 2}]);
    assert_eq!(objects(r#"{"a": 1.0} null {"a": 0, "a": 2}"#), both);
    assert_eq!(objects("{\"a\": 1}\n---\na: 2"), both);
    assert_eq!(objects("{a: 1,}\n---\n{\"a\": 2}"), both);
    assert!(matches!(problem("{}{}\n---\n{}"), (2, Problem::Syntax(_))));
}

#[test]
fn a_typed_list_gives_its_items_their_kind() {
    assert_eq!(
        objects("apiVersion: v1\nkind: PodList\nitems: [{}, {kind: Secret}]\n---\nitems:"),
        json!([{"apiVersion": "v1", "kind": "Pod"}, {"kind": "Secret"}])
    );
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    for (text, expected) in [
        ("a: 1\n--- b: 2", Problem::TextAfterSeparator),
        ("---\n- a", Problem::NotAnObject),
        ("---\nitems: [{items: []}]", Problem::MalformedList),
        ("---\na: {{ name }}", Problem::UnusableKey),
        ("---\n<<: 1", Problem::UnusableMerge),
        ("a: &a [{}]\n<<: *a", Problem::UnusableMerge),
        ("---\na: &x.y 1", Problem::AnchorName),
        ("a: 1\n\t\nb: 2", Problem::Tab),
        ("a: '1'\n \t# note\nb: 2", Problem::Tab),
        ("a:\n-\t1", Problem::Tab),
        ("---\na: !!int x", Problem::WrongTag("int".to_owned())),
        ("---\na: -.inf", Problem::NotFinite),
        ("---\na: &a [*a]", Problem::Cycle),
        ("---\na\0:\0", Problem::ControlCharacter('\0')),
    ] {
        assert_eq!(problem(text), (2, expected), "{text}");
    }
    assert_eq!(problem("a: |\n  b\n\t\nc: 1"), (3, Problem::Tab));
    assert!(matches!(problem("a: &a 1\n---\nb: *a"), (3, Problem::Syntax(_))));
}

#[test]
fn a_cause_that_is_hard_to_see_is_spelled_out() {
    for (text, cause) in [
        ("a:\u{a0}1\nb: 2\n", "line 1 has a no-break space"),
        ("{\n  \"a\": 1 // one\n  \"b\": 2\n}", "line 2: not JSON"),
    ] {
        let message = read(text.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(ignored_lines("a: 1\r---\rb: 2\r"), [3]);
}

#[test]
fn input_past_a_limit_is_refused() {
    assert!(matches!(read(io::repeat(b' ')), Err(Error::TooLarge)));

    let nested = |depth| format!("{{\"a\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(objects(nested(126)).as_array().unwrap().len(), 1);
    assert_eq!(problem(nested(127)).1, Problem::TooDeep);
    assert_eq!(problem(nested(1_000_000)).1, Problem::TooDeep);
    assert_eq!(problem("- ".repeat(1_000_000)).1, Problem::TooDeep);

    let chain = |length, width| {
        let link = |n: usize| format!("a{n}: &a{n} [{}]", format!("*a{},", n - 1).repeat(width));
        let links: Vec<_> = (1..length).map(link).collect();
        format!("a0: &a0 x\n{}", links.join("\n"))
    };
    assert_eq!(problem(chain(30, 9)).1, Problem::TooManyCopies(16));
    assert_eq!(problem(chain(1000, 1)).1, Problem::TooDeep);
}

#[test]
fn a_folder_stands_for_its_manifests() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("sub.yaml")).unwrap();
    assert!(matches!(files(folder.path(), true), Err(Error::EmptyFolder)));

    for name in ["b.yml", "a.json", "notes.txt", "sub.yaml/c.yaml"] {
        fs::write(path(name), "").unwrap();
    }
    let all = ["a.json", "b.yml", "sub.yaml/c.yaml"].map(path);
    assert_eq!(files(folder.path(), true).unwrap(), all);
    assert_eq!(files(folder.path(), false).unwrap(), all[..2]);
    assert_eq!(files(&path("notes.txt"), false).unwrap(), [path("notes.txt")]);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[ -~é\n]{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[a-z ]{0,5}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(flotilla_vectors::seeded(2000))]

    #[test]
    fn json_reads_the_same_as_json_and_as_yaml(spec in any_json()) {
        let object = json!({"spec": spec});
        let expected = json!([object, object]);
        prop_assert_eq!(&objects(format!("{object}{object:#}")), &expected);
        prop_assert_eq!(&objects(format!("---\n{object}\n---\n{object:#}")), &expected);
    }

    #[test]
    fn an_integer_reads_the_same_in_every_base(number: u32, sign in "[-+]?") {
        let expected = i64::from(number) * if sign == "-" { -1 } else { 1 };
        let text = format!("[{sign}{number}, {sign}0{number:o}, {sign}{number:#x}, {sign}{number:#b}]");
        prop_assert_eq!(value(&text), json!([expected, expected, expected, expected]));
    }

    #[test]
    fn any_text_gives_objects_or_a_line_within_it(
        text in r#"(a: |- |---|\.\.\.|<<: |items: |&a |\*a|!!int |\n|\n  |[\[\]{},"'#|>?%é0\t])*"#
    ) {
        match read(text.as_bytes()) {
            Ok(contents) => prop_assert!(contents.manifests.iter().all(|one| one.object.is_object())),
            Err(Error::Malformed { line, .. }) => {
                prop_assert!((1..=text.lines().count() + 1).contains(&line));
            }
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}
