//! Which plugins let an instance keep their accumulators decoded.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use wasmark::abi::{self, Op};
use wasmark::instance::Instance;
use wasmark::{Emitter, Event, Json, Plugin, Record, Result, Setup, Store, Window, json};

/// A plugin that only has an accumulator.
struct Keeps<A, const PROMISED: bool = false>(PhantomData<A>);

impl<A: Store + Default, const PROMISED: bool> Plugin for Keeps<A, PROMISED> {
    const NAME: &str = "keeps";
    type Value = ();
    type Accumulator = A;

    const HOLD: Option<bool> = if PROMISED { Some(true) } else { None };

    fn configure(_: &json::Value, _: &mut Setup) -> Result<Self> {
        Ok(Keeps(PhantomData))
    }

    fn extract(&self, _: &Record, _: &mut Emitter<()>) -> Result<()> {
        Ok(())
    }

    fn add(&self, _: &mut A, _: Event<()>) {}

    fn finish(&self, _: &A, _: &Window) -> Option<Json> {
        None
    }
}

fn offers_hold<P: Plugin>() -> bool {
    let mut instance = Instance::<P>::default();
    let reply = abi::frames(instance.call(Op::Describe, 0, &[0; 4])).find_map(abi::Reply::decode).unwrap();
    abi::frames(reply.body).find_map(abi::Description::decode).unwrap().features & 8 != 0
}

/// Loses its low bits when it is stored.
#[derive(Default)]
struct Rounded(f64);

impl Store for Rounded {
    fn write(&self, dst: &mut Vec<u8>) {
        (self.0 as f32).write(dst);
    }
    fn read(src: &mut &[u8]) -> Option<Self> {
        f32::read(src).map(|x| Rounded(x.into()))
    }
    fn shape() -> String {
        "rounded".into()
    }
}

#[derive(Default)]
struct Exact {
    seen: BTreeMap<String, (u64, Option<bool>)>,
}
wasmark::store!(Exact { seen });

#[derive(Default)]
struct Mixed {
    count: u64,
    samples: Vec<Rounded>,
}
wasmark::store!(Mixed { count, samples });

#[derive(Default)]
struct Tree {
    children: Vec<Tree>,
}
wasmark::store!(Tree { children });

#[test]
fn a_store_of_ones_own_is_held_only_on_a_promise() {
    assert!(offers_hold::<Keeps<Exact>>());
    assert!(!offers_hold::<Keeps<Mixed>>());
    assert!(!offers_hold::<Keeps<Tree>>());
    assert!(offers_hold::<Keeps<Mixed, true>>());
}
