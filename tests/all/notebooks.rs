//! Real notebooks, against what the format's own library makes of them.

use std::fs;
use std::path::Path;

use crate::support::notebook::comparable;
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
