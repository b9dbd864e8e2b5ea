//! Compares the files that a row asks for with those in its cell.
//!
//! The server fetches a URL later, and drops the file if it cannot. So until each file that is asked
//! for has arrived, the cell keeps those that it has.

use crate::model::{
    Fetch, FieldId, File, FileObservations, FileSource, Memory, RecordId, Severity, Value,
};

/// One cell of one record.
pub struct FileCell<'a> {
    pub record: Option<&'a RecordId>,
    pub field: FieldId,
    pub now: &'a Value,
    pub memory: &'a Memory,
    /// When unattended, a URL that has failed is sent again only once it is overdue. Otherwise every
    /// pass would send it.
    pub is_unattended: bool,
}

/// What the cell should hold next.
pub struct NextFiles {
    pub value: Value,
    /// A message for each file that has not arrived.
    pub remarks: Vec<(Severity, String)>,
}

impl FileCell<'_> {
    /// `wanted`, with each source replaced by the file that the cell already has from it, if any.
    pub fn next(&self, wanted: &Value, observations: &mut FileObservations) -> NextFiles {
        let (pairs, unpaired) = self.pair(wanted, observations);
        let mut files = Vec::new();
        let mut remarks = Vec::new();
        let mut is_waiting = false;
        for (wanted, existing) in pairs {
            let fetch = self.fetch_of(wanted);
            let is_overdue =
                fetch.as_ref().and_then(|fetch| self.memory.fetches.get(fetch)).copied();
            let address = wanted.address();
            match (existing, is_overdue) {
                (Some(existing), None) => files.push(existing),
                (Some(existing), Some(_)) if existing.has_arrived() => {
                    observations.arrived.extend(fetch);
                    files.push(existing);
                }
                (Some(existing), Some(is_overdue)) => {
                    let severity = if is_overdue { Severity::Kept } else { Severity::Note };
                    remarks.push((severity, format!("{address} has not been fetched yet")));
                    files.push(existing);
                    is_waiting = true;
                }
                (None, None) => files.push(wanted),
                (None, Some(is_overdue)) => {
                    let severity =
                        if self.is_unattended { Severity::Kept } else { Severity::Warning };
                    let is_sent_again = is_overdue || !self.is_unattended;
                    let next = if is_sent_again {
                        "it is sent again"
                    } else {
                        "it is tried again within an hour"
                    };
                    remarks.push((
                        severity,
                        format!("{address} could not be fetched, or its file was removed; {next}"),
                    ));
                    if is_sent_again {
                        files.push(wanted);
                    } else {
                        is_waiting = true;
                    }
                }
            }
        }
        if is_waiting {
            files.extend(unpaired);
        }
        NextFiles { value: Value::set(files.into_iter().cloned().map(Value::from)), remarks }
    }

    fn fetch_of(&self, file: &File) -> Option<Fetch> {
        let fingerprint = file.source.as_ref()?.fingerprint().to_owned();
        Some(Fetch { field: self.field, record: self.record?.clone(), fingerprint })
    }

    /// Pairs each wanted file with the file in the cell that came from its source, or else with a file of
    /// unknown source that has its name. Also returns the files in the cell that are left unpaired.
    fn pair<'f>(
        &'f self,
        wanted: &'f Value,
        observations: &mut FileObservations,
    ) -> (Vec<(&'f File, Option<&'f File>)>, Vec<&'f File>) {
        let origin = |file: &File| self.memory.origins.get(file.id.as_ref()?).map(String::as_str);
        let mut unpaired: Vec<&File> = self.now.files().collect();
        let mut take = |test: &dyn Fn(&File) -> bool| {
            unpaired.iter().position(|file| test(file)).map(|index| unpaired.remove(index))
        };

        let mut pairs = Vec::new();
        for wanted in wanted.files() {
            let source = wanted.source.as_ref().map(FileSource::fingerprint);
            pairs.push((wanted, take(&|file| source.is_some() && origin(file) == source)));
        }
        for (wanted, existing) in pairs.iter_mut().filter(|(_, existing)| existing.is_none()) {
            *existing = take(&|file| origin(file).is_none() && file.resembles(wanted));
            if let Some(file) = *existing {
                let with_source = File { source: wanted.source.clone(), ..file.clone() };
                observations.recognised.push((self.field, with_source));
            }
        }
        (pairs, unpaired)
    }
}
