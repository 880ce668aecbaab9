//! Which channel each of a file's columns or tags becomes.

use api::v1::ScanRun;
use table::{Options, names, quoted};

use super::{
    findings::{Findings, some_of},
    inputs::Inputs,
    read::{Channel, Source},
    shape::Shape,
    units::{in_brackets, stated_unit},
};

/// A channel as it is stored.
pub struct Stored {
    pub name: String,
    /// Turns the file's unit into the point's.
    pub factor: f64,
    pub states_unit: bool,
    /// Whether a point's concentration comes from it.
    pub is_sensor: bool,
}

/// Decides on the channels of one source.
pub struct Naming<'a> {
    pub site_id: &'a str,
    pub source: &'a Source,
    pub inputs: &'a Inputs<'a>,
    pub shape: &'a Shape,
    pub options: &'a Options,
    pub ignored: &'a [String],
    pub is_forced: bool,
}

/// The source's channels that a user's name means. `#3` is the file's third column.
pub fn meant_by(name: &str, source: &Source, shape: &Shape) -> Vec<usize> {
    if shape.tag.is_some() {
        return names::matches(&source.channels.iter().map(|channel| channel.name.clone()).collect::<Vec<_>>(), name);
    }
    let columns = names::matches(&shape.headers, name);
    columns.iter().filter_map(|column| shape.values.iter().position(|own| own == column)).collect()
}

/// A name without the apostrophe that keeps a spreadsheet from running it.
fn unescaped(name: &str) -> &str {
    name.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(name)
}

impl Naming<'_> {
    /// One for each of the source's channels; `None` for those that are left out.
    pub fn decide(&self, findings: &mut Findings) -> Vec<Option<Stored>> {
        let mut stored = Vec::new();
        for (channel, name) in self.source.channels.iter().zip(self.names(findings)) {
            let name = name.filter(|name| self.holds_numbers(channel, name, findings));
            stored.push(name.map(|name| self.with_unit(channel, name, findings)));
        }
        self.check_use(&stored.iter().flatten().map(|channel| channel.name.clone()).collect::<Vec<_>>(), findings);
        stored
    }

    /// What the user has said comes first, then a loose match with what the site expects, then the file's own name.
    fn names(&self, findings: &mut Findings) -> Vec<Option<String>> {
        let own_names: Vec<_> = self.source.channels.iter().map(|own| unescaped(&own.name).to_owned()).collect();
        let mut names: Vec<_> = own_names.iter().cloned().map(Some).collect();
        let mut is_settled = vec![false; names.len()];
        for index in self.ignored.iter().flat_map(|name| meant_by(name, self.source, self.shape)) {
            names[index] = None;
            is_settled[index] = true;
        }
        for (name, column) in &self.options.aliases {
            for index in meant_by(column, self.source, self.shape) {
                names[index] = Some(name.clone());
                is_settled[index] = true;
            }
        }
        let is_expected = |name: &str| self.inputs.channels().any(|expected| expected == name);
        for expected in self.inputs.channels() {
            if names.iter().flatten().any(|name| name == expected) {
                continue;
            }
            if let [index] = names::matches(&own_names, expected)[..]
                && !is_settled[index]
                && !is_expected(&own_names[index])
            {
                findings.note(None, format!("{} is taken as the channel {expected:?}", quoted(&own_names[index])));
                names[index] = Some(expected.to_owned());
                is_settled[index] = true;
            }
        }
        names
    }

    /// False for text, such as notes. Text among a channel's numbers is a problem.
    fn holds_numbers(&self, channel: &Channel, name: &str, findings: &mut Findings) -> bool {
        let shown = quoted(&channel.name);
        if let Some(error) = &channel.first_text {
            let is_expected = self.inputs.channels().any(|expected| expected == name);
            if channel.texts > channel.numbers && !is_expected {
                findings.note(None, format!("{shown} holds text, and is left out"));
                return false;
            }
            let flags: Vec<_> =
                channel.words.iter().skip(1).map(|word| format!("--missing {}", quoted(word))).collect();
            if flags.is_empty() {
                findings.problem(None, error);
            } else {
                findings.problem(None, format!("{error}. Likewise further down: {}", flags.join(" ")));
            }
        }
        if let Some(marker) = channel.extremes.filler()
            && !self.options.not_missing.contains(&marker)
            && !self.shape.is_export()
        {
            let advice =
                format!("if that marks a gap, pass --missing {marker}, and if it is real, --not-missing {marker}");
            findings
                .problem(Some(self.site_id), format!("{shown} holds {marker}, far from its other values; {advice}"));
        }
        true
    }

    fn with_unit(&self, channel: &Channel, name: String, findings: &mut Findings) -> Stored {
        let is_sensor = self.inputs.points.iter().any(|inputs| inputs.sensors.contains(&name));
        let Some(point) = self.inputs.analysed_by(&name) else {
            return Stored { name, factor: 1.0, states_unit: false, is_sensor };
        };
        // A channel's own name may hold a unit that only the description can speak for.
        let header = if channel.name == name { "" } else { &channel.name };
        let value_header = self.shape.tag.map_or("", |_| &self.shape.headers[self.shape.values[0]]);
        let shown = quoted(&channel.name);
        let label = point.measure().label();
        let site = Some(self.site_id);
        let Some(stated) = [&channel.unit, header, value_header].into_iter().find_map(stated_unit) else {
            let in_cell = Some(channel.unit.as_str()).filter(|cell| !["", "-", "–"].contains(cell));
            if let Some(unit) = in_cell.or(in_brackets(header)).or(in_brackets(value_header)) {
                let text = format!("{shown} is in {}, which cannot be converted to {label}", quoted(unit));
                findings.doubt(site, &text, self.is_forced, "takes its numbers as they are");
            }
            return Stored { name, factor: 1.0, states_unit: false, is_sensor };
        };
        let factor = stated.scale * stated.unit.convert(1.0, point.unit, &point.solvent);
        if factor != 1.0 {
            findings.note(site, format!("{shown} is converted to {label}, by a factor of {factor:.6}"));
        }
        Stored { name, factor, states_unit: true, is_sensor }
    }

    /// Says what the site will and will not make of the channels that are stored.
    fn check_use(&self, names: &[String], findings: &mut Findings) {
        let site = Some(self.site_id);
        for (index, name) in names.iter().enumerate() {
            if names[..index].contains(name) {
                let advice = "rename one with --column, or leave one out with --ignore; #3 is the third column";
                findings.problem(None, format!("two columns or tags would be the channel {}; {advice}", quoted(name)));
            }
            if name.len() > ScanRun::MAX_CHANNEL_NAME_BYTES {
                findings.problem(None, format!("{} is too long for a channel; rename it with --column", quoted(name)));
            }
        }
        if names.is_empty() {
            return findings.problem(site, "the file has no channel of numbers");
        }
        let points = &self.inputs.points;
        let is_any_used = self.inputs.channels().any(|expected| names.iter().any(|name| name == expected));
        if !is_any_used && !points.is_empty() && points.iter().all(|inputs| !inputs.sensors.is_empty()) {
            let expected: Vec<_> = points.iter().flat_map(|inputs| &inputs.sensors).map(|name| quoted(name)).collect();
            let text = format!(
                "none of the file's channels feeds any point. The file has {}, and the site expects {}; \
                 say which is which, as in --column {}",
                names::listed(names),
                some_of(&expected),
                quoted(&format!("{}={}", points[0].sensors[0], names[0]))
            );
            return findings.doubt(site, &text, self.is_forced || self.shape.is_export(), "stores them as they are");
        }
        if points.is_empty() {
            findings.note(site, "the gateway feeds no point, so its scans give no readings");
        }
        for inputs in points {
            let point = &inputs.point.id;
            let lacking: Vec<_> = inputs.sensors.iter().filter(|name| !names.contains(name)).cloned().collect();
            if inputs.sensors.is_empty() {
                findings.note(site, format!("point {point:?} has no calibration yet, so its readings have no value"));
            } else if !lacking.is_empty() {
                findings.note(site, format!("the file lacks {} of point {point:?}; see --column", some_of(&lacking)));
            }
        }
    }
}
