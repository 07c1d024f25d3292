use super::{Applied, NEVER, rename};

#[test]
fn within_a_parent_only_the_name_changes() {
    let step = rename("a.b", "a.c");
    step.turns(
        "",
        r#"{"b":0,"a":{"bb":1, "b" :1.10}}"#,
        r#"{"b":0,"a":{"bb":1, "c" :1.10}}"#,
    );
    step.turns("", r#"{"a.b":1,"a.b.x":2}"#, r#"{"a.c":1,"a.c.x":2}"#);
    step.turns(
        "json",
        "{\"a\": { // \"b\"\n\"b\": \"//\",},}\n",
        "{\"a\": { // \"b\"\n\"c\": \"//\",},}\n",
    );
    step.turns(
        "yml",
        "a:\n  'b':\t&x 1 # b\nz: *x\n",
        "a:\n  'c':\t&x 1 # b\nz: *x\n",
    );
    step.turns("yaml", "a.b: {x: 1}\na.b.y: 2\n", "a.c: {x: 1}\na.c.y: 2\n");
    step.turns("toml", "[a]\n\tb = 1 # b\n", "[a]\n\tc = 1 # b\n");
    step.turns("toml", "\"a.b\" = 1\n", "\"a.c\" = 1\n");
    step.turns("toml", "a = { b = 1 }\n", "a = { c = 1 }\n");
    step.turns(
        "toml",
        "[[a.b]]\nx = 1\n[a.b.\"p.q\"]\n[[a.b]]\n",
        "[[a.c]]\nx = 1\n[a.c.\"p.q\"]\n[[a.c]]\n",
    );
    step.turns(
        "xml",
        "<a>\n <b x='1'>b</b >\n <b/>\n</a>\n",
        "<a>\n <c x='1'>b</c >\n <c/>\n</a>\n",
    );
    rename("a.@b", "a.@c").turns("xml", "<a b = '1'><b/></a>", "<a c = '1'><b/></a>");
    rename("/a/1/b", "/a/1/c").turns(
        "",
        r#"{"a":[{"b":1},{"b":2}]}"#,
        r#"{"a":[{"b":1},{"c":2}]}"#,
    );
    rename("/a.b", "/a\"").turns("", r#"{"a.b":1,"a":{"b":2}}"#, r#"{"a\"":1,"a":{"b":2}}"#);
    rename("a", "on").turns("yml", "a: 1\n", "\"on\": 1\n");
}

#[test]
fn properties_keep_their_form() {
    let step = rename("a.b", "x.y");
    step.turns(
        "properties",
        "# a.b=0 \\\n\ta.b : 1\\\n  a.b=2\na.b.c 3\na.b[0]=4\na.b[p.q]=5\na.bc=6\na.\\\n  b\n",
        "# a.b=0 \\\n\tx.y : 1\\\n  a.b=2\nx.y.c 3\nx.y[0]=4\nx.y[p.q]=5\na.bc=6\nx.y\n",
    );
    let (_, new) = rename("é", "ü ö")
        .run("properties", NEVER, b"#\xE4\r\xE9=\xFF\r")
        .unwrap();
    assert_eq!(new, b"#\xE4\r\\u00FC\\ \\u00F6=\xFF\r");
    rename("/a/0/b", "/a/0/c").turns("properties", "a[0].b=1\n", "a[0].c=1\n");
}

#[test]
fn yaml_moves_with_its_comments() {
    let step = rename("a.b", "x.y.z");
    step.turns(
        "yml",
        "a:\n    k: 1\n    # why\n    b: |  # how\n        # text\n\n        more\nx:\n    j: 2\n",
        "a:\n    k: 1\nx:\n    j: 2\n    y:\n        # why\n        z: |  # how\n            # text\n\n            more\n",
    );
    step.turns(
        "yml",
        "x:\n  y:\n    j: 2\n\na: # old\n  b:\n  - 1\n  - 2 # two\n\nk: 1\n",
        "x:\n  y:\n    j: 2\n    z:\n    - 1\n    - 2 # two\n\n# old\n\nk: 1\n",
    );
    step.turns("yml", "a:\n  b: 1\nk: 2\n", "x:\n  y:\n    z: 1\nk: 2\n");
    step.turns("yml", "x:\na:\n  b: 1\n", "x:\n  y:\n    z: 1\n");
    step.turns(
        "yml",
        "x: {} # c\na: {b: 1, k: 2}\n",
        "x: # c\n  y:\n    z: 1\na: {k: 2}\n",
    );
    step.turns(
        "yml",
        "x: {j: 1}\na:\n  b: 1 # c\n",
        "x: {j: 1, y: {z: 1}}\n# c\n",
    );
    step.turns(
        "yml",
        "a:\n  b.p: 1\n  k: 2\n  b.q: 3\n",
        "a:\n  k: 2\nx.y.z.p: 1\nx.y.z.q: 3\n",
    );
    rename("a.b.c", "a.x.c").turns("yml", "a.b:\n  c: 1\n", "a.x:\n  c: 1\n");
    rename("a", "x.y").turns("yml", "p.q: 1\na: 2\n", "p.q: 1\nx.y: 2\n");
    rename("l[0].a", "a").turns("yml", "l:\n  - a: 1\n", "l:\n  - {}\na: 1\n");
    let step = rename("l[0].a", "l[0].x.a");
    step.turns(
        "yml",
        "l:\n  - a: 1\n    x:\n      k: 2\n",
        "l:\n  - x:\n      k: 2\n      a: 1\n",
    );
    step.turns("yml", "l:\n  - a: 1\n", "l:\n  - x:\n      a: 1\n");
}

#[test]
fn json_moves_with_its_commas() {
    let step = rename("a.b", "x.y");
    step.turns(
        "",
        r#"{"a":{"k":1,"b":[2]},"j":3}"#,
        r#"{"a":{"k":1},"x":{"y":[2]},"j":3}"#,
    );
    step.turns(
        "",
        r#"{"x": {"j": 1}, "a": {"b": 2}}"#,
        r#"{"x": {"j": 1, "y": 2}}"#,
    );
    step.turns("", r#"{"a": {"b": 2}, "x": {}}"#, r#"{"x": {"y": 2}}"#);
    step.turns(
        "json",
        "{\n\t\"x\": {\n\t\t\"j\": 1 // j\n\t},\n\t\"a\": {\n\t\t\"k\": 2,\n\t\t/* b */\n\t\t\"b\": [\n\t\t\t3\n\t\t] // c\n\t}\n}\n",
        "{\n\t\"x\": {\n\t\t\"j\": 1, // j\n\t\t/* b */\n\t\t\"y\": [\n\t\t\t3\n\t\t] // c\n\t},\n\t\"a\": {\n\t\t\"k\": 2\n\t}\n}\n",
    );
    step.turns(
        "json",
        "{\n  \"x\": {},\n  \"a\": {\n    \"b\": 1,\n  },\n}\n",
        "{\n  \"x\": {\n    \"y\": 1\n  },\n}\n",
    );
    step.refuses("", r#"{"a":{"b":1},"x":2}"#, "`x` holds something else");
}

#[test]
fn toml_moves_between_tables() {
    rename("/a/b", "/x/0/y/z").turns(
        "toml",
        "[[x]]\n[[x]]\n[a]\nb = 1\n",
        "[[x]]\n\n[x.y]\nz = 1\n[[x]]\n",
    );
    let step = rename("a.b", "x.y");
    step.turns(
        "toml",
        "[a]\n# c\nb = 1 # d\n\n[x]\n  j = 2\n",
        "[x]\n  j = 2\n  # c\n  y = 1 # d\n",
    );
    step.turns(
        "toml",
        "[a]\nb = 1\nk = 2\n\n[z]\n",
        "[a]\nk = 2\n\n[x]\ny = 1\n\n[z]\n",
    );
    step.turns(
        "toml",
        "[x]\n[a]\n  b = '''\n  p\n  '''\n",
        "[x]\ny = '''\n  p\n  '''\n",
    );
    step.turns("toml", "a.b = 1\n", "x.y = 1\n");
    step.turns("toml", "a.b = 1\n[x]\nj = 2\n", "[x]\nj = 2\ny = 1\n");
    step.turns("toml", "x.j = 2\n[a]\nb = 1\n", "x.j = 2\nx.y = 1\n");
    step.turns(
        "toml",
        "x = { j = 2 }\n[a]\nb = 1\n",
        "x = { j = 2, y = 1 }\n",
    );
    step.turns("toml", "[a.b]\nk = 1\n", "[x.y]\nk = 1\n");
    step.turns("toml", "[a]\n\n[a.b]\nk = 1\n", "[x.y]\nk = 1\n");
    step.refuses("toml", "x = {}\n[a.b]\n", "line 1: `a.b` is a block");
    rename("a.b", "b").turns(
        "toml",
        "# a\n[a]\nb = 1\nk = 2\n",
        "b = 1\n\n# a\n[a]\nk = 2\n",
    );
}

#[test]
fn xml_moves_within_each_repeated_element() {
    let step = rename("r.a.b", "r.x.y");
    step.turns(
        "xml",
        "<r>\n\t<a>\n\t\t<!-- c -->\n\t\t<b>p\n\t\tq</b>\n\t</a>\n\t<x/>\n</r>\n",
        "<r>\n\t<x>\n\t\t<!-- c -->\n\t\t<y>p\n\t\tq</y>\n\t</x>\n</r>\n",
    );
    step.turns(
        "xml",
        "<r><a k='1'><b/></a></r>",
        "<r><a k='1'></a><x><y/></x></r>",
    );
    step.refuses("xml", "<r><a><b/></a><x/><x/></r>", "more than one `r.x`");
    step.refuses(
        "xml",
        "<r><a><b/></a><a><b/></a></r>",
        "more than one `r.a`",
    );
    rename("r.a.@b", "r.a.b").refuses("xml", "<r><a b='1'/></r>", "an attribute can only");
    let step = rename("r.d.b", "r.d.c");
    let old = "<r><d><c>1</c></d><d><b>2</b></d></r>";
    let new = step.text("xml", r#"{"exists": "r.d.c"}"#, old).unwrap().1;
    assert_eq!(new, "<r><d><c>1</c></d><d><c>2</c></d></r>");
    rename("p.a.b", "p.a.c").turns(
        "xml",
        "<!DOCTYPE p><p><a.b>1</a.b></p>",
        "<!DOCTYPE p><p><a.c>1</a.c></p>",
    );
}

#[test]
fn a_key_moves_beneath_itself_and_back() {
    let (down, up) = (rename("a.b", "a.b.on1"), rename("a.b.on1", "a.b"));
    for (extension, flat, nested) in [
        ("", r#"{"a":{"b":true}}"#, r#"{"a":{"b":{"on1":true}}}"#),
        (
            "yml",
            "a:\n  b: true # c\n  k: 1\n",
            "a:\n  b:\n    on1: true # c\n  k: 1\n",
        ),
        ("yml", "a.b: [1]\n", "a.b.on1: [1]\n"),
        ("toml", "[a]\nb = true\n", "[a.b]\non1 = true\n"),
        (
            "properties",
            "a.b=1\na.b.size=2\n",
            "a.b.on1=1\na.b.size=2\n",
        ),
        ("xml", "<a><b>1</b></a>", "<a><b><on1>1</on1></b></a>"),
    ] {
        down.turns(extension, flat, nested);
        up.turns(extension, nested, flat);
        assert_eq!(
            up.text(extension, r#"{"exists": "a.b"}"#, nested)
                .unwrap()
                .1,
            flat
        );
    }
    down.leaves("yml", "a:\n  b:\n    size: 2\n");
    down.refuses("properties", "a.b=1\na.b.on1=2\n", "different values");
    rename("/a", "/a/b").turns("", r#"{"a":{"k":1}}"#, r#"{"a":{"b":{"k":1}}}"#);
    up.turns(
        "yml",
        "a.b:\n  on1:\n    p: 1\n  q: 2\n",
        "a.b:\n  p: 1\n  q: 2\n",
    );
    up.refuses(
        "yml",
        "a.b:\n  on1:\n    q: 1\n  q: 2\n",
        "different values",
    );
    up.refuses(
        "yml",
        "a:\n  b:\n    on1: 1\n    q: 2\n",
        "`a.b` holds something else",
    );
    up.refuses(
        "properties",
        "a.b.on1.on1=1\n",
        "would leave another `a.b.on1`",
    );
}

#[test]
fn both_keys_must_agree_even_where_the_check_holds() {
    let (step, check) = (rename("a.b", "a.c"), r#"{"exists": "a.c"}"#);
    for (extension, old, new) in [
        (
            "json",
            "{\"a\": {\n\"b\": 1,\n\"c\": 7}}",
            "{\"a\": {\n\"c\": 1}}",
        ),
        ("yml", "a:\n  b: {k: 1}\na.c.k: 7\n", "a.c.k: 1\n"),
        ("toml", "[a]\nb = 1 # why\nc = 7\n", "[a]\n# why\nc = 1\n"),
        ("properties", "#\na.b=\\\t1\na.c=\\t7\n", "#\na.c=\\t1\n"),
        ("xml", "<a>\n<b>1</b>\n<c>7</c></a>", "<a>\n<c>1</c></a>"),
    ] {
        let message = "line 2: `a.b` and `a.c`, on line 3, have different values; keep one of \
                       them, or merge them by hand under the new name";
        assert_eq!(step.text(extension, check, old), Err(message.into()));
        let agreeing = old.replace('7', "1");
        assert_eq!(
            step.text(extension, check, &agreeing),
            Ok((Applied::Changed, new.into()))
        );
        assert_eq!(
            step.text(extension, check, new).unwrap().0,
            Applied::Skipped
        );
    }
    step.refuses("yml", "a: {b: 1, c: '1'}", "different values");
    step.refuses("yml", "a: {b: !x 1, c: 1}", "different values");
    step.turns("properties", "a.b=0\na.b=1\na.c=1\n", "a.c=1\n");
}

#[test]
fn each_document_is_checked_on_its_own() {
    let step = rename("a", "b");
    for check in [r#"{"exists": "b"}"#, r#"{"contains": "b:"}"#] {
        for (extension, mark) in [("yml", "---"), ("yml", "...\n---"), ("properties", "#---")] {
            let old = format!("b: 1\n{mark}\na: 2\n{mark}\nb: 3\n");
            let new = step.text(extension, check, &old).unwrap().1;
            assert_eq!(new, old.replace('a', "b"));
        }
    }
    step.refuses("properties", "b=1\n# note\n#---\na=2\n", "different values");
    assert_eq!(
        step.text("", r#"{"exists": "k"}"#, r#"{"a":1,"k":2}"#)
            .unwrap()
            .0,
        Applied::Skipped
    );
}

#[test]
fn what_is_shared_or_given_twice_is_refused() {
    let step = rename("a.b", "a.c");
    step.refuses(
        "yml",
        "x: &x {b: 1}\na: *x\n",
        "line 2: `a.b` comes from an alias",
    );
    step.refuses(
        "yml",
        "x: &x {b: 1}\na:\n  <<: *x\n  b: 2\n",
        "line 3: `a.b` comes from an alias",
    );
    step.refuses(
        "yml",
        "a: &x\n  b: 1\nz: *x\n",
        "line 1: `a.b` is inside an anchor",
    );
    step.turns(
        "yml",
        "x: &x {k: 1}\na:\n  <<: *x\n  b: 2\n",
        "x: &x {k: 1}\na:\n  <<: *x\n  c: 2\n",
    );
    step.refuses(
        "yml",
        "a.b: 1\na:\n  b: 2\n",
        "line 3: `a.b` is also given on line 1",
    );
    step.refuses("", r#"{"a":{"b":1},"a":{}}"#, "`a` is also given");
    step.refuses("", r#"{"a":{"b":1,"b":1}}"#, "`a.b` is also given");
    let step = rename("a", "x.y");
    step.refuses(
        "yml",
        "a: &p 1\nx: {k: *p}\n",
        "line 1: `a` holds an anchor",
    );
    step.refuses(
        "yml",
        "a: 1\nx: &p {k: 1}\nz: *p\n",
        "line 2: `a` cannot move",
    );
    step.refuses(
        "yml",
        "d: &d {x: {k: 1}}\n<<: *d\na: 1\n",
        "line 2: `x` comes from an alias",
    );
    step.refuses(
        "yml",
        "a: p, q\nx: {k: 1}\n",
        "line 1: as the file is written",
    );
    rename("a[0]", "b").refuses("yml", "a: [1]\n", "an item of a list");
}
