//! Real notebooks, against what the format's own library makes of them.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Site, reference_data};

const PROJECT: &str = "[stores.notebook]
folder = 'notebooks'
include = ['**/*.ipynb']
version = { field = '/nbformat' }";

fn site_with(inputs: &Path) -> Site {
    let site = Site::new("notebook", PROJECT);
    for file in fs::read_dir(inputs).unwrap().map(Result::unwrap) {
        site.write(
            Path::new("notebooks").join(file.file_name()),
            fs::read(file.path()).unwrap(),
        );
    }
    site
}

/// The reference data's rule: no ids, and text that was cut into lines is one string.
fn comparable(notebook: &[u8]) -> Value {
    fn join(text: &mut Value) {
        let lines = text
            .as_array()
            .and_then(|lines| lines.iter().map(Value::as_str).collect());
        let joined: Option<String> = lines;
        *text = joined.map_or_else(|| text.take(), Value::from);
    }
    let mut notebook: Value = serde_json::from_slice(notebook).unwrap();
    for cell in notebook["cells"].as_array_mut().unwrap() {
        cell.as_object_mut().unwrap().remove("id");
        cell.get_mut("source").into_iter().for_each(join);
        let outputs = cell.get_mut("outputs").and_then(Value::as_array_mut);
        for output in outputs.into_iter().flatten() {
            if output["output_type"] == "stream" {
                output.get_mut("text").into_iter().for_each(join);
            }
            let data = output.get_mut("data").and_then(Value::as_object_mut);
            for (kind, content) in data.into_iter().flatten() {
                if kind != "application/json" && !kind.ends_with("+json") {
                    join(content);
                }
            }
        }
    }
    notebook
}

#[test]
fn all_fifty_match_the_reference_library() {
    let Some(data) = reference_data("nbformat") else {
        return;
    };
    let site = site_with(&data.join("input"));
    let before = site.files("notebooks");
    assert_eq!(
        site.ok("inspect --json").json()[0]["sandbox"]["path"],
        "rewind"
    );

    let counts = &site.ok("migrate --yes --json").json()["stores"][0]["counts"];
    assert_eq!(
        (&counts["changed"], &counts["unchanged"]),
        (&47.into(), &3.into())
    );
    let after = site.files("notebooks");
    assert_eq!(after.len(), 50);
    for (name, content) in &after {
        let expected = fs::read(data.join("expected").join(name)).unwrap();
        assert!(
            comparable(content) == comparable(&expected),
            "{} differs",
            name.display()
        );
    }
    assert_eq!(
        after
            .iter()
            .filter(|(name, new)| before[*name] == **new)
            .count(),
        3
    );
    site.refuses("migrate --yes", 0).says("Nothing to do");

    site.ok("rollback --yes");
    assert!(site.files("notebooks") == before);
    site.ok("migrate --yes --fresh-instances --jobs 1");
    assert!(site.files("notebooks") == after);
}

#[test]
fn one_broken_notebook_is_named_and_nothing_changes() {
    let Some(data) = reference_data("nbformat") else {
        return;
    };
    let rejected: Vec<_> = fs::read_dir(data.join("rejected"))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(rejected.len(), 3);
    for file in rejected {
        let (site, name) = (
            site_with(&data.join("input")),
            file.file_name().into_string().unwrap(),
        );
        site.write(format!("notebooks/{name}"), fs::read(file.path()).unwrap());
        let before = site.files("notebooks");
        site.run("migrate --yes")
            .exits(1)
            .says("1 of 51 records failed")
            .says(&name);
        assert!(site.files("notebooks") == before);
    }
}
