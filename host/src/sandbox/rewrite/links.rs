//! Follows a component's index spaces from the `migrate` export to the core function behind it.

use std::collections::{HashMap, HashSet};

use wasmparser::{
    CanonicalFunction, CanonicalOption, ComponentAlias, ComponentExternalKind as Kind,
    ComponentInstance, ComponentOuterAliasKind, ComponentTypeRef, ExternalKind, Instance, Payload,
};

use super::Unsupported;
use crate::sandbox::binary::{is_contract, names_a_type, part, sections};

/// A `canon lift`: indices in the component's core index spaces.
#[derive(Clone, Copy)]
pub struct Lift {
    pub function: u32,
    pub memory: u32,
    pub realloc: u32,
}

/// How a component's parts are wired together.
#[derive(Default)]
pub struct Links<'a> {
    pub modules: Vec<&'a [u8]>,
    /// For each core instance, the module that it instantiates, unless it only bundles exports.
    pub instances: Vec<Option<u32>>,
    /// The names under which modules can import a WASI function, or a built-in that holds state
    /// in the host.
    pub stateful_imports: HashSet<&'a str>,
    pub migrate: Option<Lift>,
    /// For each core function, whether it is one of those.
    core_functions: Vec<bool>,
    functions: Vec<Option<Lift>>,
    component_instances: Vec<HashMap<&'a str, Lift>>,
    /// For each nested component, the import that each exported function passes on.
    components: Vec<HashMap<&'a str, &'a str>>,
}

impl<'a> Links<'a> {
    /// `component` must be valid: its indices are not checked again.
    pub fn trace(component: &'a [u8]) -> Result<Self, Unsupported> {
        let mut links = Self::default();
        for payload in sections(component) {
            links.add(payload?, component)?;
        }
        Ok(links)
    }

    fn add(&mut self, payload: Payload<'a>, component: &'a [u8]) -> Result<(), Unsupported> {
        match payload {
            Payload::ModuleSection {
                unchecked_range, ..
            } => self.modules.push(part(component, unchecked_range)),
            Payload::ComponentSection {
                unchecked_range, ..
            } => self
                .components
                .push(renames(part(component, unchecked_range))?),
            Payload::InstanceSection(section) => {
                for instance in section {
                    self.add_core_instance(instance?);
                }
            }
            Payload::ComponentInstanceSection(section) => {
                for instance in section {
                    self.add_component_instance(instance?)?;
                }
            }
            Payload::ComponentAliasSection(section) => {
                for alias in section {
                    self.add_alias(alias?)?;
                }
            }
            Payload::ComponentCanonicalSection(section) => {
                for function in section {
                    self.add_canonical(function?)?;
                }
            }
            Payload::ComponentImportSection(section) => {
                for import in section {
                    match import?.ty {
                        ComponentTypeRef::Type(_) => {}
                        ComponentTypeRef::Instance(_) => {
                            self.component_instances.push(HashMap::new())
                        }
                        _ => return Err(passes_code()),
                    }
                }
            }
            Payload::ComponentExportSection(section) => {
                for export in section {
                    let export = export?;
                    self.add_export(export.name.name, export.kind, export.index as usize)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_core_instance(&mut self, instance: Instance<'a>) {
        self.instances.push(match instance {
            Instance::Instantiate { module_index, .. } => Some(module_index),
            Instance::FromExports(exports) => {
                let stateful = exports.iter().filter(|export| {
                    export.kind == ExternalKind::Func && self.core_functions[export.index as usize]
                });
                self.stateful_imports
                    .extend(stateful.map(|export| export.name));
                None
            }
        });
    }

    fn add_component_instance(&mut self, new: ComponentInstance<'a>) -> Result<(), Unsupported> {
        let lifts = match new {
            ComponentInstance::FromExports(exports) => {
                self.lifts(exports.iter().map(|e| (e.name.name, e.kind, e.index)))?
            }
            ComponentInstance::Instantiate {
                component_index,
                args,
            } => {
                let passed = self.lifts(args.iter().map(|arg| (arg.name, arg.kind, arg.index)))?;
                self.components[component_index as usize]
                    .iter()
                    .filter_map(|(export, import)| Some((*export, *passed.get(import)?)))
                    .collect()
            }
        };
        self.component_instances.push(lifts);
        Ok(())
    }

    fn lifts(
        &self,
        items: impl Iterator<Item = (&'a str, Kind, u32)>,
    ) -> Result<HashMap<&'a str, Lift>, Unsupported> {
        let mut lifts = HashMap::new();
        for (name, kind, index) in items {
            match kind {
                Kind::Func => lifts.extend(self.functions[index as usize].map(|lift| (name, lift))),
                Kind::Type | Kind::Instance => {}
                _ => return Err(passes_code()),
            }
        }
        Ok(lifts)
    }

    fn add_alias(&mut self, alias: ComponentAlias<'a>) -> Result<(), Unsupported> {
        match alias {
            ComponentAlias::CoreInstanceExport {
                kind: ExternalKind::Func,
                name,
                ..
            } => self
                .core_functions
                .push(self.stateful_imports.contains(name)),
            ComponentAlias::CoreInstanceExport { .. } => {}
            ComponentAlias::InstanceExport {
                kind: Kind::Func,
                instance_index,
                name,
            } => {
                let exports = &self.component_instances[instance_index as usize];
                self.functions.push(exports.get(name).copied());
            }
            ComponentAlias::InstanceExport {
                kind: Kind::Instance,
                ..
            } => self.component_instances.push(HashMap::new()),
            _ if is_only_a_type(&alias) => {}
            _ => return Err(passes_code()),
        }
        Ok(())
    }

    fn add_canonical(&mut self, function: CanonicalFunction) -> Result<(), Unsupported> {
        match function {
            CanonicalFunction::Lift {
                core_func_index,
                options,
                ..
            } => {
                let lift = lift(core_func_index, &options)?;
                // The driver would call it without the wrapper that taints.
                let is_stateful = |function: u32| self.core_functions[function as usize];
                if lift.is_some_and(|lift| is_stateful(lift.function) || is_stateful(lift.realloc))
                {
                    return Err(Unsupported::new("it exports an import"));
                }
                self.functions.push(lift);
            }
            CanonicalFunction::Lower { .. }
            | CanonicalFunction::ResourceNew { .. }
            | CanonicalFunction::ResourceDrop { .. }
            | CanonicalFunction::ResourceRep { .. } => self.core_functions.push(true),
            _ => {
                return Err(Unsupported::new(
                    "it uses a canonical built-in that cannot be rewound",
                ));
            }
        }
        Ok(())
    }

    /// An export is also a new entry in its index space.
    fn add_export(&mut self, name: &str, kind: Kind, index: usize) -> Result<(), Unsupported> {
        match kind {
            Kind::Func => self.functions.push(self.functions[index]),
            Kind::Instance => {
                let exports = self.component_instances[index].clone();
                if is_contract(name) {
                    self.migrate = exports.get("migrate").copied();
                }
                self.component_instances.push(exports);
            }
            Kind::Type => {}
            _ => return Err(passes_code()),
        }
        Ok(())
    }
}

fn lift(function: u32, options: &[CanonicalOption]) -> Result<Option<Lift>, Unsupported> {
    let (mut memory, mut realloc) = (None, None);
    for option in options {
        match *option {
            CanonicalOption::Memory(index) => memory = Some(index),
            CanonicalOption::Realloc(index) => realloc = Some(index),
            // Rewinding frees whatever a post-return function would.
            CanonicalOption::UTF8 | CanonicalOption::PostReturn(_) => {}
            _ => return Err(Unsupported::new("its strings are not UTF-8")),
        }
    }
    Ok(memory.zip(realloc).map(|(memory, realloc)| Lift {
        function,
        memory,
        realloc,
    }))
}

/// Reads a nested component that only exports its imports under other names, as tools emit one
/// for each exported interface.
fn renames(component: &[u8]) -> Result<HashMap<&str, &str>, Unsupported> {
    let has_code = || Unsupported::new("it has a nested component with parts of its own");
    let mut functions = Vec::new();
    let mut renames = HashMap::new();
    for payload in sections(component) {
        match payload? {
            Payload::ComponentImportSection(section) => {
                for import in section {
                    let import = import?;
                    match import.ty {
                        ComponentTypeRef::Func(_) => functions.push(import.name.name),
                        ComponentTypeRef::Type(_) => {}
                        _ => return Err(has_code()),
                    }
                }
            }
            Payload::ComponentExportSection(section) => {
                for export in section {
                    let export = export?;
                    if export.kind == Kind::Func {
                        let import = functions[export.index as usize];
                        renames.insert(export.name.name, import);
                        functions.push(import);
                    }
                }
            }
            Payload::ComponentAliasSection(section) => {
                for alias in section {
                    if !is_only_a_type(&alias?) {
                        return Err(has_code());
                    }
                }
            }
            Payload::Version { .. }
            | Payload::ComponentTypeSection(_)
            | Payload::CustomSection(_)
            | Payload::End(_) => {}
            _ => return Err(has_code()),
        }
    }
    Ok(renames)
}

fn is_only_a_type(alias: &ComponentAlias) -> bool {
    use ComponentOuterAliasKind::CoreType;
    names_a_type(alias) || matches!(alias, ComponentAlias::Outer { kind: CoreType, .. })
}

fn passes_code() -> Unsupported {
    Unsupported::new("it passes modules or components around")
}
