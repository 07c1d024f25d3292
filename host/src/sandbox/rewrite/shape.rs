//! What must be known of a core module before it is rewritten.

use std::collections::{BTreeSet, HashSet};

use wasm_encoder::reencode::{Error, Reencode};
use wasmparser::{MemoryType, Operator, Parser, Payload, TypeRef, ValType};

use super::Unsupported;

#[derive(Default)]
pub struct Shape {
    /// The number of parameters of each type.
    pub parameters: Vec<u32>,
    /// The type of each function, imports first.
    pub functions: Vec<u32>,
    pub imported_functions: u32,
    /// Imported functions that change state in the host.
    pub stateful_functions: Vec<u32>,
    pub globals: Vec<ValType>,
    /// Numeric globals that a record can change.
    pub written_globals: BTreeSet<u32>,
    pub imports_memory: bool,
    /// The memory that the module defines, rather than imports.
    pub memory: Option<MemoryType>,
}

impl Shape {
    pub fn of(module: &[u8], stateful_imports: &HashSet<&str>) -> Result<Self, Unsupported> {
        let mut shape = Self::default();
        let mut start = None;
        let mut written_by_start = BTreeSet::new();
        let mut bodies = 0;
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(section) => {
                    for ty in section.into_iter_err_on_gc_types() {
                        shape.parameters.push(ty?.params().len() as u32);
                    }
                }
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let import = import?;
                        shape.add_import(import.ty, stateful_imports.contains(import.name));
                    }
                }
                Payload::FunctionSection(section) => {
                    for ty in section {
                        shape.functions.push(ty?);
                    }
                }
                Payload::MemorySection(section) => {
                    shape.memory = section.into_iter().next().transpose()?;
                }
                Payload::GlobalSection(section) => {
                    for global in section {
                        shape.globals.push(global?.ty.content_type);
                    }
                }
                Payload::StartSection { func, .. } => start = Some(func),
                Payload::CodeSectionEntry(body) => {
                    let written = if start == Some(shape.imported_functions + bodies) {
                        &mut written_by_start
                    } else {
                        &mut shape.written_globals
                    };
                    for operator in body.get_operators_reader()? {
                        if let Operator::GlobalSet { global_index } = operator?
                            && !shape.globals[global_index as usize].is_reference_type()
                        {
                            written.insert(global_index);
                        }
                    }
                    bodies += 1;
                }
                _ => {}
            }
        }
        // Dynamic linking sets hundreds of globals in a start function. They are constants
        // afterwards, unless the function can be called again.
        if let Some(start) = start
            && !written_by_start.is_empty()
            && is_referenced(module, start)?
        {
            shape.written_globals.extend(written_by_start);
        }
        Ok(shape)
    }

    fn add_import(&mut self, ty: TypeRef, stateful: bool) {
        match ty {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                if stateful {
                    self.stateful_functions.push(self.imported_functions);
                }
                self.functions.push(ty);
                self.imported_functions += 1;
            }
            TypeRef::Global(global) => self.globals.push(global.content_type),
            TypeRef::Memory(_) => self.imports_memory = true,
            TypeRef::Table(_) | TypeRef::Tag(_) => {}
        }
    }
}

/// Whether anything but the start section names this function. Re-encoding visits every
/// reference, so none can be overlooked.
fn is_referenced(module: &[u8], function: u32) -> Result<bool, Unsupported> {
    struct Search {
        function: u32,
        found: bool,
    }
    impl Reencode for Search {
        type Error = !;

        fn function_index(&mut self, index: u32) -> Result<u32, Error> {
            self.found |= index == self.function;
            Ok(index)
        }

        fn start_section(&mut self, start: u32) -> Result<u32, Error> {
            Ok(start)
        }

        fn parse_custom_section(
            &mut self,
            _: &mut wasm_encoder::Module,
            _: wasmparser::CustomSectionReader<'_>,
        ) -> Result<(), Error> {
            Ok(())
        }
    }
    let mut search = Search {
        function,
        found: false,
    };
    search.parse_core_module(&mut wasm_encoder::Module::new(), Parser::new(0), module)?;
    Ok(search.found)
}
