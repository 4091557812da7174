//! Finds the rows of tables. A record first comes without its rows, the plugin says which it
//! lacks, and the host sends the record again with them.

use std::collections::BTreeMap;

use crate::abi;

pub(crate) struct Lookups<'a> {
    rows: BTreeMap<(&'a [u8], &'a [u8]), abi::Row<'a>>,
    /// A list of Lookup frames.
    pub(crate) missing: Vec<u8>,
    /// Why the first faulty row that was needed cannot be used.
    pub(crate) fault: Option<&'a [u8]>,
}

impl<'a> Lookups<'a> {
    #[inline(always)]
    pub(crate) fn new(list: &'a [u8]) -> Self {
        let mut rows = BTreeMap::new();
        for row in abi::frames(list).filter_map(abi::Row::decode) {
            rows.insert((row.table, row.key), row);
        }
        Lookups { rows, missing: Vec::new(), fault: None }
    }

    pub(crate) fn find(&mut self, table: &[u8], key: &[u8]) -> Option<&'a [u8]> {
        let rows: &BTreeMap<(&[u8], &[u8]), abi::Row<'a>> = &self.rows;
        let Some(row) = rows.get(&(table, key)) else {
            abi::Lookup { table, key }.append(&mut self.missing);
            return None;
        };
        if !row.fault.is_empty() {
            self.fault.get_or_insert(row.fault);
        }
        (!row.json.is_empty()).then_some(row.json)
    }
}
