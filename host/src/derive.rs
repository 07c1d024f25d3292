//! Completes the plugins' steps from their layouts.

use std::collections::{BTreeMap, HashSet};

use crate::error::{Error, Result};
use crate::layout::{self, Layout, LayoutClass};
use crate::manifest::Step;
use crate::plugin::Plugin;
use crate::text::list;
use crate::version::{Version, VersionSet};

/// What the layouts say of one domain, beyond its steps.
#[derive(Debug, Default)]
pub struct Shapes {
    /// The size of a record at each version for which that is known.
    pub sizes: BTreeMap<Version, usize>,
    /// For each hop that would need a function and has none, the fields that break.
    pub breaking: BTreeMap<[Version; 2], String>,
}

/// Gives each function the sizes and changes of its layouts, and derives a step, both ways,
/// between each layout and the next where no function does it and nothing breaks.
pub fn complete(plugins: &mut [Plugin]) -> Result<BTreeMap<String, Shapes>> {
    let mut domains = BTreeMap::<String, BTreeMap<u64, (usize, Layout)>>::new();
    let mut taken = Vec::new();
    for (place, plugin) in plugins.iter_mut().enumerate() {
        for (name, settings) in &mut plugin.manifest.domains {
            taken.push((place, name.clone(), std::mem::take(&mut settings.layouts)));
        }
    }
    for (place, name, layouts) in taken {
        let known = domains.entry(name.clone()).or_default();
        for (version, layout) in layouts {
            if let Some((other, _)) = known.insert(version, (place, layout)) {
                let other = &plugins[other].source.name;
                return Err((plugins[place].source).error(format!(
                    "layout {version} of `{name}` is in {other} too; remove one of them"
                )));
            }
        }
    }

    let mut shapes = BTreeMap::<String, Shapes>::new();
    let mut functions = HashSet::new();
    for plugin in plugins.iter_mut() {
        for step in plugin.manifest.steps_mut() {
            let VersionSet::Exact(from) = step.from_version.clone() else {
                continue;
            };
            let layout = |version: &Version| {
                Some(&domains.get(&step.domain)?.get(&version.generation()?)?.1)
            };
            let layouts = [layout(&from), layout(&step.to_version)];
            fit(step, layouts).map_err(|problem| Error::plugin(&plugin.source.name, problem))?;
            let sizes = &mut shapes.entry(step.domain.clone()).or_default().sizes;
            sizes.extend(step.old_size.map(|size| (from.clone(), size)));
            sizes.extend(step.new_size.map(|size| (step.to_version.clone(), size)));
            functions.insert((step.domain.clone(), [from, step.to_version.clone()]));
        }
    }

    for (name, layouts) in &domains {
        let shapes = shapes.entry(name.clone()).or_default();
        (shapes.sizes).extend(
            layouts
                .iter()
                .map(|(version, (_, layout))| ((*version).into(), layout.size)),
        );
        let pairs = layouts.iter().zip(layouts.iter().skip(1));
        for ((from, (place, old)), (to, (_, new))) in pairs.flat_map(|(a, b)| [(a, b), (b, a)]) {
            let hop = [from, to].map(|version| Version::from(*version));
            if functions.contains(&(name.clone(), hop.clone())) {
                continue;
            }
            match layout::compare(old, new) {
                (changes, Some(conversion)) => {
                    let step = Step::derived(name, hop, [old.size, new.size], changes, conversion);
                    plugins[*place].manifest.steps_mut().push(step);
                }
                (changes, None) => {
                    let broken = changes
                        .iter()
                        .filter(|change| change.class == LayoutClass::Breaking);
                    let broken =
                        broken.map(|change| format!("`{}` ({})", change.field, change.change));
                    shapes.breaking.insert(hop, list(broken));
                }
            }
        }
    }
    Ok(shapes)
}

fn fit(step: &mut Step, layouts: [Option<&Layout>; 2]) -> Result<(), String> {
    let label = step.label();
    for (declared, layout) in [&mut step.old_size, &mut step.new_size]
        .into_iter()
        .zip(layouts)
    {
        if let Some(layout) = layout
            && *declared.get_or_insert(layout.size) != layout.size
        {
            return Err(format!(
                "the step {label} declares a size other than its layout's {}; correct one of them",
                layout.size
            ));
        }
    }
    if let [Some(old), Some(new)] = layouts {
        step.changes = layout::compare(old, new).0;
    }
    Ok(())
}
