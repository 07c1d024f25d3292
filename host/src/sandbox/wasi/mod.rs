//! WASI 0.2 with nothing behind it, for components from stock toolchains.
//!
//! Whatever a component imports is defined here by name. A function that [`answers`] does not
//! list fails the call, so no code leads to a file or a socket.

mod answers;
mod world;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, ResourceType};

use self::answers::{Handle, Request};
pub use self::world::{INSTEAD, World};
use super::guard::Guard;

/// What the arguments of an import may take once lifted. Enough for the largest write.
pub(super) const ARGUMENT_BYTES: usize = 1 << 20;

const PACKAGES: [&str; 7] = [
    "cli",
    "clocks",
    "filesystem",
    "http",
    "io",
    "random",
    "sockets",
];

/// `io/poll` for `wasi:io/poll@0.2.6`, and nothing for an import that is not of WASI 0.2.
pub fn interface(import: &str) -> Option<&str> {
    let (interface, patch) = import.strip_prefix("wasi:")?.split_once("@0.2.")?;
    let (package, _) = interface.split_once('/')?;
    (PACKAGES.contains(&package) && patch.parse::<u64>().is_ok()).then_some(interface)
}

pub fn linker(component: &Component) -> wasmtime::Result<Linker<Guard>> {
    let engine = component.engine();
    let mut linker = Linker::<Guard>::new(engine);
    for (import, item) in component.component_type().imports(engine) {
        let (Some(interface), ComponentItem::ComponentInstance(items)) =
            (interface(import), item.ty)
        else {
            continue;
        };
        let mut instance = linker.instance(import)?;
        for (name, item) in items.exports(engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Handle>(), |mut store, _| {
                        store.data_mut().world.close_handle();
                        Ok(())
                    })?;
                }
                ComponentItem::ComponentFunc(_) => {
                    let answer = answers::find(interface, name);
                    let function = format!("wasi:{interface}#{name}");
                    instance.func_new(name, move |store, _, arguments, results| {
                        let value = answer(&mut Request::new(store, &function, arguments)?)?;
                        if let ([result], Some(value)) = (results, value) {
                            *result = value;
                        }
                        Ok(())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(linker)
}
