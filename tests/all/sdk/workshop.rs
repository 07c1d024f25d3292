//! Plugins that the real binary starts and builds, with their real toolchains, outside the checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use crate::support::{Ran, Site, repository};

pub struct Workshop {
    pub site: Site,
    pub language: &'static str,
}

impl Workshop {
    /// What `upcaster new` writes, in a folder named after the language.
    pub fn new(language: &'static str) -> Self {
        let site = Site::empty();
        site.ok(&format!("new {language} --lang {language}"));
        Self { site, language }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.site.path(self.language).join(name)
    }

    /// Runs `upcaster` in the plugin's folder. All share their tools, so each is installed once.
    pub fn run(&self, arguments: &str) -> Ran {
        let mut command = self.site.command(arguments);
        command.current_dir(self.path(""));
        command.env("UPCASTER_TOOLS_DIR", repository().join("target/tools"));
        command.output().unwrap().into()
    }

    /// Lays the files of a folder over the plugin's.
    pub fn lay(&self, folder: &Path) {
        let mut copy = self.site.program("cp");
        copy.arg("-R").arg(folder.join(".")).arg(self.path(""));
        assert!(copy.status().unwrap().success());
    }
}

/// What became of a new plugin in one language.
pub struct Made {
    pub built: Ran,
    pub tested: Ran,
    /// The language's conformance plugin, which was built in its place afterwards.
    pub conformance: Vec<u8>,
}

/// Once for each language, since a build takes long.
pub fn made(language: &'static str) -> &'static Made {
    static ALL: Mutex<BTreeMap<&str, Arc<OnceLock<&Made>>>> = Mutex::new(BTreeMap::new());
    let cell = Arc::clone(ALL.lock().unwrap().entry(language).or_default());
    cell.get_or_init(|| {
        let workshop = Workshop::new(language);
        let notes = workshop.path(&format!("{language}.partial"));
        std::fs::write(&notes, "mine").unwrap();
        let built = workshop.run("build");
        assert!(
            notes.exists(),
            "the build took the name of a file for its draft"
        );
        // A source is named by its folder or its first file.
        let tested = workshop.run(if language == "c" {
            "test plugin.c"
        } else {
            "test"
        });
        workshop.lay(&repository().join("tests/conformance").join(language));
        workshop.run("build").exits(0);
        let conformance = std::fs::read(workshop.path(&format!("{language}.wasm"))).unwrap();
        Box::leak(Box::new(Made {
            built,
            tested,
            conformance,
        }))
    })
}
