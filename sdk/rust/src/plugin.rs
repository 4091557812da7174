use std::collections::BTreeMap;
use std::marker::PhantomData;

use crate::lookups::Lookups;
use crate::{Error, Json, Result, Store, abi, json, store};

/// A plugin with one config. Times are nanoseconds since 1970.
pub trait Plugin: Sized {
    const NAME: &'static str;

    /// What an event carries.
    type Value: Store;
    /// What a window keeps. It starts as its default.
    type Accumulator: Store + Default;

    /// Without it, the plugin serves no sliding, cumulative or session windows.
    const MERGE: Option<Merge<Self>> = None;
    /// Without it, open windows outlive a change only if the fingerprint stays the same.
    const MIGRATE: Option<Migrate<Self>> = None;
    /// Without it, the host accepts any change that `MIGRATE` might carry out.
    const DIFF: Option<Diff<Self>> = None;
    /// Whether an instance may keep a large accumulator decoded between calls, so that an early or a
    /// late result does not cost more as the accumulator grows. `None` allows it unless the accumulator
    /// has a part with a [`Store`] of your own. `Some(true)` promises that writing and reading such a
    /// part changes nothing that `add` or `finish` can see, and that `finish` never changes it.
    const HOLD: Option<bool> = None;

    /// Checks a config, which is a JSON object.
    fn configure(config: &json::Value, setup: &mut Setup) -> Result<Self>;

    /// Turns a record into any number of events. An error rejects the whole record.
    fn extract(&self, record: &Record, out: &mut Emitter<Self::Value>) -> Result<()>;

    /// Puts one event into a window.
    fn add(&self, acc: &mut Self::Accumulator, event: Event<Self::Value>);

    /// Returns a window's result, if it has one.
    fn finish(&self, acc: &Self::Accumulator, window: &Window) -> Option<Json>;
}

/// Puts a later accumulator into an earlier one.
pub type Merge<P> = fn(&P, &mut <P as Plugin>::Accumulator, <P as Plugin>::Accumulator);

/// Makes an accumulator from one that was stored under another fingerprint.
pub type Migrate<P> = fn(&P, &Old) -> Result<<P as Plugin>::Accumulator>;

/// Says, before a change is applied, what `MIGRATE` would do to the open windows, in sentences for
/// a person. An error says why it cannot keep them, and the host then refuses the change. The old
/// accumulator is empty.
pub type Diff<P> = fn(&P, &Old) -> Result<Vec<String>>;

/// What `configure` learns and says besides the config.
#[non_exhaustive]
pub struct Setup {
    pub settings: Settings,
    /// One sentence on what the plugin computes.
    pub summary: String,
    /// Stands for whatever gives keys and accumulators their meaning: open windows outlive a new
    /// config or version only if it stays the same. It starts as a hash of the whole config.
    pub fingerprint: String,
    /// Whether the shapes of `Value` and `Accumulator` count beside the fingerprint, as they do at
    /// first. Turn it off to take over the windows of a plugin in another language.
    pub shapes: bool,
    /// Whether `extract` sets [`Emitter::id`]. A pipeline with `dedupe` is refused without it.
    pub gives_ids: bool,
    /// The tables that `extract` looks in, so that a pipeline which lacks one is refused before it runs.
    pub tables: Vec<String>,
    pub(crate) fields: Option<BTreeMap<String, Use>>,
    pub(crate) warnings: Vec<Error>,
}

impl Setup {
    /// Names fields of the payload that the plugin reads, as a CSV header would spell them. The
    /// host uses them to turn a CSV file into records. A plugin that calls this must name them
    /// all. Otherwise the host takes any string in the config for a possible field.
    pub fn reads<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, Use)>) {
        let listed = self.fields.get_or_insert_default();
        for (name, uses) in fields {
            listed.entry(name.into()).or_insert(uses).0 |= uses.0;
        }
    }

    /// Reports a doubt about a config that is accepted, as in `setup.warn(size.error("is very large"))`.
    pub fn warn(&mut self, doubt: Error) {
        self.warnings.push(doubt);
    }
}

/// The ways in which a plugin reads a field. Join them with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use(pub(crate) u32);

impl Use {
    /// It is, or may be, read as a number or a time.
    pub const NUMBER: Self = Self(1);
    /// Its exact spelling matters, as that of a key does.
    pub const TEXT: Self = Self(2);
    /// The input as a whole may lack it.
    pub const OPTIONAL: Self = Self(4);
    /// It is the key, or a part of it.
    pub const KEY: Self = Self(8);
    /// It is the partition, or would be if the host used the plugin's partitions.
    pub const PARTITION: Self = Self(16);
}

impl std::ops::BitOr for Use {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Facts about the pipeline.
#[derive(Clone, Copy)]
pub struct Settings(pub(crate) u32);

impl Settings {
    /// Some source hands over event times, in [`Record::time`].
    pub const TIMED: Self = Self(1);
    /// Some source leaves event times to the plugin.
    pub const UNTIMED: Self = Self(2);
    /// Records have an arrival time.
    pub const ARRIVAL: Self = Self(4);
    /// The host uses the partitions that events name.
    pub const PARTITION: Self = Self(8);
    /// The host uses the plugin's watermarks.
    pub const PUNCTUATED: Self = Self(16);
    /// The host uses the ids of events.
    pub const DEDUPE: Self = Self(32);

    pub fn has(self, setting: Self) -> bool {
        self.0 & setting.0 == setting.0
    }
}

/// One message or one row.
#[non_exhaustive]
pub struct Record<'a> {
    pub payload: &'a [u8],
    pub subject: &'a [u8],
    /// The name of its source.
    pub source: &'a [u8],
    /// When the broker stored it.
    pub arrival: Option<i64>,
    /// The event time that an upstream pipeline gave it.
    pub time: Option<i64>,
    pub(crate) headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// Returns the first value of the header with exactly this name.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        let mut headers = abi::frames(self.headers).filter_map(abi::Header::decode);
        headers.find(|h| h.name == name.as_bytes()).map(|h| h.value)
    }
}

/// Takes what one record turns into. A record that gives no event is skipped.
pub struct Emitter<'a, V> {
    /// Goes with whatever is emitted next. The host uses it under `partition_by: plugin`.
    pub partition: String,
    /// Goes with the next event only. With `dedupe`, the host drops an event that repeats the key and
    /// the id of an earlier one. An event without an id is never a duplicate.
    pub id: String,
    pub(crate) lookups: Lookups<'a>,
    pub(crate) dst: &'a mut Vec<u8>,
    pub(crate) value: PhantomData<V>,
}

impl<'a, V: Store> Emitter<'a, V> {
    /// Returns the JSON of a row in one of the pipeline's tables, if there is such a row.
    ///
    /// The host hands over rows on request, so `extract` may first get `None` for a row that exists.
    /// What it emits or returns then is ignored, and it is called again. A row that is not JSON
    /// rejects the record.
    pub fn lookup(&mut self, table: &str, key: &str) -> Option<&'a [u8]> {
        self.lookups.find(table.as_bytes(), key.as_bytes())
    }

    pub fn event(&mut self, time: i64, key: &str, value: &V) {
        self.emit(abi::EVENT, time, key, |dst| value.write(dst));
    }

    /// Moves the watermark as an event would, and joins no window. Emit it for a record that is
    /// filtered out, so that such traffic does not stall time.
    pub fn time(&mut self, time: i64) {
        self.emit(abi::TIME, time, "", |_| {});
    }

    /// Promises that no earlier event will follow in this partition.
    pub fn watermark(&mut self, time: i64) {
        self.emit(abi::WATERMARK, time, "", |_| {});
    }

    /// Has the host log a message, once for all warnings of the same name.
    pub fn warn(&mut self, name: &str, message: &str) {
        self.emit(abi::WARNING, 0, name, |dst| dst.extend_from_slice(message.as_bytes()));
    }

    /// Writes an [`abi::Output`]. It appends as few times as it can, because an append costs as much as reading a field.
    #[inline(always)]
    fn emit(&mut self, kind: u8, time: i64, key: &str, value: impl FnOnce(&mut Vec<u8>)) {
        let (dst, mut head) = (&mut *self.dst, [0; 17]);
        let mark = dst.len();
        head[4] = kind;
        head[5..13].copy_from_slice(&time.to_le_bytes());
        head[13..].copy_from_slice(&(key.len() as u32).to_le_bytes());
        dst.extend_from_slice(&head);
        dst.extend_from_slice(key.as_bytes());
        dst.extend_from_slice(&(self.partition.len() as u32).to_le_bytes());
        if !self.partition.is_empty() {
            dst.extend_from_slice(self.partition.as_bytes());
        }
        abi::frame(dst, value);
        if kind == abi::EVENT && !self.id.is_empty() {
            abi::frame(dst, |dst| dst.extend_from_slice(self.id.as_bytes()));
            self.id.clear();
        }
        abi::close(dst, mark);
    }
}

/// An event on its way into a window.
#[non_exhaustive]
pub struct Event<V> {
    pub time: i64,
    /// Its place in the pipeline's input, which breaks ties in time.
    pub ordinal: u64,
    pub value: V,
}

/// The window that a result is for.
#[non_exhaustive]
pub struct Window<'a> {
    pub key: &'a str,
    pub start: i64,
    pub end: i64,
    pub timing: Timing,
    /// No result will follow.
    pub is_final: bool,
}

/// When a result is sent, relative to the watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Early,
    OnTime,
    Late,
}

/// An accumulator from before a change.
#[non_exhaustive]
pub struct Old<'a> {
    /// What [`Setup::fingerprint`] was.
    pub fingerprint: &'a str,
    pub config: &'a [u8],
    pub accumulator: &'a [u8],
    pub(crate) shape: Option<&'a str>,
}

impl Old<'_> {
    /// Reads the accumulator as a type of the shape that it was stored with.
    pub fn decode<A: Store + Default>(&self) -> Result<A> {
        if self.shape.is_some_and(|shape| shape != store::hash(&A::shape())) {
            return Err(format!(
                "read old accumulator: it was not stored as {}: declare the old type, with the same field names and types",
                A::shape()
            )
            .into());
        }
        store::accumulator(self.accumulator)
    }
}
