//! The exports of a module.

/// Makes a [`Plugin`](crate::Plugin) the one behind the module's exports. Outside Wasm it exports nothing.
#[macro_export]
macro_rules! export {
    (@operations $guest:ident $($name:ident $op:ident),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: u32, address: usize, size: usize) -> u64 {
            $guest.with_borrow_mut(|guest| guest.serve($crate::abi::Op::$op, handle, address, size))
        }
    )*};
    ($plugin:ty) => {
        // Keeps the plugin from counting as dead code in a native build.
        const _: fn() -> $crate::instance::Instance<$plugin> = Default::default;

        #[cfg(target_family = "wasm")]
        const _: () = {
            thread_local! {
                static GUEST: ::std::cell::RefCell<$crate::export::Guest<$plugin>> = Default::default();
            }

            #[unsafe(no_mangle)]
            extern "C" fn wasmark_abi_v1() {}

            #[unsafe(no_mangle)]
            extern "C" fn wasmark_buffer(size: usize) -> *mut u8 {
                GUEST.with_borrow_mut(|guest| guest.buffer(size))
            }

            $crate::export! { @operations GUEST
                wasmark_describe Describe, wasmark_configure Configure, wasmark_release Release,
                wasmark_extract Extract, wasmark_add Add, wasmark_merge Merge,
                wasmark_finish Finish, wasmark_migrate Migrate, wasmark_diff Diff, wasmark_hold Hold
            }
        };
    };
}

#[cfg(target_family = "wasm")]
pub use guest::Guest;

#[cfg(target_family = "wasm")]
mod guest {
    use crate::{Plugin, abi::Op, instance::Instance};

    pub struct Guest<P: Plugin> {
        instance: Instance<P>,
        request: Vec<u8>,
    }

    impl<P: Plugin> Default for Guest<P> {
        fn default() -> Self {
            std::panic::set_hook(Box::new(report));
            Guest { instance: Instance::default(), request: Vec::new() }
        }
    }

    impl<P: Plugin> Guest<P> {
        pub fn buffer(&mut self, size: usize) -> *mut u8 {
            if size > self.request.len() {
                self.request.resize(size, 0);
            }
            self.request.as_mut_ptr()
        }

        pub fn serve(&mut self, op: Op, handle: u32, address: usize, size: usize) -> u64 {
            let request = &self.request[address - self.request.as_ptr().addr()..][..size];
            let reply = self.instance.call(op, handle, request);
            (reply.as_ptr().expose_provenance() as u64) << 32 | reply.len() as u64
        }
    }

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    unsafe extern "C" {
        fn fd_write(fd: u32, vectors: *const [usize; 2], count: usize, written: *mut usize) -> u32;
    }

    /// On this target the standard library prints nothing, and a panic is a bare trap. The host
    /// takes a line on standard error that starts with "panic: " for the trap's cause.
    fn report(panic: &std::panic::PanicHookInfo) {
        let payload = panic.payload();
        let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let place = panic.location().map(|at| format!(" ({}:{})", at.file(), at.line())).unwrap_or_default();
        let line = format!("panic: {}{place}\n", message.unwrap_or("no message").replace('\n', " "));
        // SAFETY: the one vector describes `line`, which outlives the call.
        unsafe { fd_write(2, &[line.as_ptr().expose_provenance(), line.len()], 1, &mut 0) };
    }
}
