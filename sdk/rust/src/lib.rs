//! Makes a Wasmark plugin from a few typed functions: implement [`Plugin`], name the type in
//! [`export!`], and build a `cdylib` for `wasm32-unknown-unknown`.
//!
//! The host keeps all state and may drop an instance at any moment, so each function's answer
//! must follow from its arguments alone.

#[doc(hidden)]
pub mod abi;
mod compact;
mod error;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod instance;
pub mod json;
mod lookups;
mod plugin;
mod result;
mod scan;
mod store;
pub mod testing;
pub mod time;
mod words;

pub use error::{Error, Result};
pub use plugin::{Diff, Emitter, Event, Merge, Migrate, Old, Plugin, Record, Settings, Setup, Timing, Use, Window};
pub use result::Json;
pub use store::Store;
