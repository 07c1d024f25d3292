use super::{Applied, flag, value};

#[test]
fn a_value_keeps_its_quotes_and_comments() {
    let step = value(r#"{"key": "a.b", "map": {"old": "new", "true": "it's <é>"}}"#);
    for (extension, old) in [
        ("json", "{\"a\": {\"b\" : \"old\" /* c */}}\n"),
        (
            "yml",
            "a:\n  b:  old  # c\n---\na.b: 'old'\n---\na: {b: [\"old\", k]}\n",
        ),
        ("toml", "[a]\nb = 'old' # c\n"),
        ("properties", "a.b = old\na.b[0]:old\n"),
        (
            "xml",
            "<a><b k='1'>\n <!-- c --> old\n</b><b><![CDATA[old]]></b></a>\n",
        ),
    ] {
        step.turns(extension, old, &old.replace("old", "new"));
    }
    step.turns("yml", "a.b: True\n", "a.b: it's <é>\n");
    step.turns("yml", "a.b: 'true'\n", "a.b: 'it''s <é>'\n");
    step.turns("toml", "a.b = 'true'\n", "a.b = \"it's <é>\"\n");
    step.turns("properties", "a.b=tr\\\n  ue \n", "a.b=it's <\\u00E9>\n");
    step.turns("xml", "<a.b>true</a.b>", "<a.b>it's &lt;&#233;&gt;</a.b>");
    step.leaves("yml", "a: {c: old}\n");
    step.leaves("yml", "a: {b: older}\n");
}

#[test]
fn one_value_replaces_any() {
    let step = value(r#"{"key": "a", "value": "no"}"#);
    step.turns("yml", "a: # c\nb: 1\n", "a: \"no\" # c\nb: 1\n");
    step.turns(
        "yml",
        "a: >- # c\n  x\n  y\n\nb: 1\n",
        "a: \"no\" # c\n\nb: 1\n",
    );
    step.turns("yml", "a:\n  - 1\nb: 1\n", "a: \"no\"\nb: 1\n");
    step.turns("properties", "a\n", "a=no\n");
    step.turns("xml", "<a k='1' />", "<a k='1'>no</a>");
    step.refuses(
        "properties",
        "a.b=1\n",
        "line 1: `a` holds more than one value",
    );
    step.refuses("xml", "<a>x<!-- c -->y</a>", "more than a plain value");
    value(r#"{"key": "a.@k", "value": "'\n"}"#).turns("xml", "<a k=''/>", "<a k='&apos;&#10;'/>");
    value(r#"{"key": "a", "value": 1.10}"#).turns("", r#"{"a":"1.10"}"#, r#"{"a":1.10}"#);
    value(r#"{"key": "a", "value": 1}"#).leaves("properties", "a=1");
    let step = value(r#"{"key": "a", "value": {"k": [1, "x,y"]}}"#);
    step.turns("toml", "a = 1\n", "a = {k = [1, \"x,y\"]}\n");
    step.turns("yml", "a: 1\n", "a: {k: [1, \"x,y\"]}\n");
    step.refuses("properties", "a=1", "cannot hold the new value");
    value(r#"{"key": "a", "value": null}"#).refuses("toml", "a = 1", "cannot hold the new value");
}

#[test]
fn the_final_value_must_be_allowed() {
    let step = value(r#"{"key": "a", "map": {"x": "y"}, "allowed": ["y", 1]}"#);
    step.turns("yml", "a: [x, 1]\n", "a: [y, 1]\n");
    step.turns("properties", "a=z\na=x\n", "a=z\na=y\n");
    step.leaves("yml", "b: z\n");
    let message = "line 2: `a` is `z`, which is not allowed; use one of \"y\", 1";
    step.refuses("yml", "b: 1\na: z\n", message);
    let check = r#"{"exists": "b"}"#;
    assert_eq!(step.text("yml", check, "b: 1\na: z\n"), Err(message.into()));
    assert_eq!(
        step.text("yml", check, "b: 1\na: y\n").unwrap().0,
        Applied::Skipped
    );
}

#[test]
fn a_shared_value_is_not_changed() {
    let step = value(r#"{"key": "a.b", "map": {"x": "y"}}"#);
    step.refuses("yml", "a.b: &p x\nc: *p\n", "line 1: `a.b` holds an anchor");
    step.refuses(
        "yml",
        "c: &p x\na.b: *p\n",
        "line 2: `a.b` holds an anchor or an alias",
    );
    step.refuses(
        "yml",
        "c: &p {b: x}\na:\n  <<: *p\n",
        "line 3: `a.b` comes from an alias",
    );
    step.turns(
        "yml",
        "c: &p {b: x}\na: {<<: *p, b: x}\n",
        "c: &p {b: x}\na: {<<: *p, b: y}\n",
    );
    step.refuses("yml", "a.b: !env x\n", "more than a plain value");
}

#[test]
fn only_whole_arguments_change() {
    let step = flag("a", "--old", "--new");
    step.turns(
        "properties",
        "a=x --old --older\t--old=\"p --old\" \\\n  -m ' --old ' x--old --old;y --old\n",
        "a=x --new --older\t--new=\"p --old\" \\\n  -m ' --old ' x--old --new;y --new\n",
    );
    step.turns(
        "json",
        r#"{"a": "\u0078 --old=\"1\""}"#,
        r#"{"a": "\u0078 --new=\"1\""}"#,
    );
    step.turns(
        "yml",
        "a: >\n  x\n  --old\n  y\n",
        "a: >\n  x\n  --new\n  y\n",
    );
    step.turns(
        "yml",
        "a: |\n  x \\\n  --old\\\n",
        "a: |\n  x \\\n  --new\\\n",
    );
    step.turns(
        "yml",
        "a:\n- --old=1 # c\n- x --old\n",
        "a:\n- --new=1 # c\n- x --old\n",
    );
    step.turns(
        "toml",
        "a = ['--old', \"--old\"]\n",
        "a = ['--new', \"--new\"]\n",
    );
    step.turns(
        "properties",
        "a[1]=--old\na[0]=x --old\n",
        "a[1]=--new\na[0]=x --old\n",
    );
    step.turns(
        "xml",
        "<a>x &amp;&amp; y --old</a>",
        "<a>x &amp;&amp; y --new</a>",
    );
    step.leaves("yml", "b: --old\n");
    step.refuses(
        "yml",
        "a: {b: --old}\n",
        "neither a command line nor a list",
    );
    step.refuses(
        "yml",
        "b: &p [--old]\na: *p\n",
        "line 2: `a` holds an anchor or an alias",
    );
    flag("a", "-c", "-c=1").turns("yml", "a: -c -c=2\n", "a: -c=1 -c=2\n");
    flag("a", "-c", "-d=1").refuses("yml", "a: -c=2\n", "no place for the value of `-c=2`");
    flag("a", "-c", "-m \"p q\"").turns("", r#"{"a":"x -c"}"#, r#"{"a":"x -m \"p q\""}"#);
    flag("a", "-c", "-m \"p q\"").turns("", r#"{"a":["-c"]}"#, r#"{"a":["-m","p q"]}"#);
}

#[test]
fn the_number_of_arguments_can_change() {
    let (join, split) = (flag("a", "-t x", "--tx"), flag("a", "--tx", "-t x"));
    for (extension, two, one) in [
        ("yml", "a: p -t x -t y\n", "a: p --tx -t y\n"),
        ("yml", "a:\n  - -t\n  - x\n  - 1\n", "a:\n  - --tx\n  - 1\n"),
        (
            "json",
            "{\"a\": [\n \"p\",\n \"-t\",\n \"x\"\n]}",
            "{\"a\": [\n \"p\",\n \"--tx\"\n]}",
        ),
        ("toml", "a = ['-t', 'x', 'p']\n", "a = ['--tx', 'p']\n"),
        (
            "xml",
            "<a>\n <i>-t</i>\n <i>x</i>\n</a>\n",
            "<a>\n <i>--tx</i>\n</a>\n",
        ),
    ] {
        join.turns(extension, two, one);
        split.turns(extension, one, two);
    }
    split.refuses(
        "properties",
        "a[0]=--tx\na[1]=p\n",
        "would need new numbers",
    );
    flag("a", "-t x", "-t").refuses("yml", "a: -t x x\n", "would still have `-t x`");
    let remove = flag("a", "-t", "");
    remove.turns("yml", "a: -t p -t=1 q -t -t\n", "a: p q\n");
    remove.turns("yml", "a: |\n  p -t\n  q\n", "a: |\n  p\n  q\n");
    remove.turns("yml", "a:\n  - -t\nb: 1\n", "a: []\nb: 1\n");
    remove.turns("json", r#"{"a": ["-t", "p", "-t"]}"#, r#"{"a": ["p"]}"#);
    remove.turns(
        "properties",
        "a=p \\\n  -t \\\n  q\n",
        "a=p \\\n  \\\n  q\n",
    );
}
