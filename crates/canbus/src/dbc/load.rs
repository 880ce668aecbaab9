//! From the parser's syntax tree to messages that decode.

use std::collections::HashMap;

use can_dbc::{
    AttributeValue, ByteOrder, ExtendedMultiplex, MessageId, MultiplexIndicator, NumericValue, SignalExtendedValueType,
    ValDescription, ValueDescription, ValueType,
};

use super::{
    DbcError, Message, Signal,
    bits::Bits,
    signal::{Encoding, Selector},
};
use crate::Id;

/// Vector's tools park signals that belong to no message in this one.
const UNASSIGNED: &str = "VECTOR__INDEPENDENT_SIG_MSG";
const MAX_MULTIPLEXER_DEPTH: usize = 16;

/// What later statements of the file add to a signal.
#[derive(Clone, Default)]
struct Additions<'a> {
    long_name: Option<&'a str>,
    float: bool,
    named_values: &'a [ValDescription],
    multiplexing: Vec<&'a ExtendedMultiplex>,
}

/// The messages, and the names of the signals that are left out because no frame or no 64-bit number holds them.
pub(super) fn messages(file: &can_dbc::Dbc) -> Result<(Vec<Message>, Vec<String>), DbcError> {
    let mut additions = additions(file);
    let long_names: HashMap<_, _> =
        file.attribute_values_message.iter().map(|attribute| (attribute.message_id, &attribute.value)).collect();
    let (mut messages, mut left_out) = (Vec::new(), Vec::new());
    for stated in file.messages.iter().filter(|message| message.name != UNASSIGNED) {
        let name = long_names.get(&stated.id).and_then(|name| identifier(name)).unwrap_or(&stated.name);
        let problem = |cause| DbcError::Message { name: name.to_owned(), cause };
        let (mut signals, mut sources) = (Vec::new(), Vec::new());
        for source in &stated.signals {
            let added = additions.remove(&(stated.id, source.name.as_str())).unwrap_or_default();
            match Bits::new(source.start_bit, source.size, source.byte_order == ByteOrder::BigEndian) {
                Some(bits) => {
                    signals.push(signal(source, bits, &added).map_err(problem)?);
                    sources.push((source, added));
                }
                None => left_out.push(format!("{name}.{}", source.name)),
            }
        }
        connect_multiplexers(&mut signals, &sources).map_err(problem)?;
        messages.push(Message {
            id: match stated.id {
                MessageId::Standard(number) => Id::Standard(number),
                MessageId::Extended(number) => Id::Extended(number),
            },
            name: name.to_owned(),
            sender: stated.transmitter.clone().unwrap_or_default(),
            length: signals.iter().map(|signal| signal.bits.bytes_needed).fold(stated.size as usize, usize::max),
            multiplexed: signals.iter().any(|signal| !signal.pages.is_empty()),
            signals,
        });
    }
    Ok((messages, left_out))
}

fn additions(file: &can_dbc::Dbc) -> HashMap<(MessageId, &str), Additions<'_>> {
    let mut all: HashMap<_, Additions> = HashMap::new();
    for attribute in &file.attribute_values_signal {
        all.entry((attribute.message_id, &*attribute.signal_name)).or_default().long_name =
            identifier(&attribute.value);
    }
    for kind in &file.signal_extended_value_type_list {
        all.entry((kind.message_id, &*kind.signal_name)).or_default().float =
            kind.signal_extended_value_type != SignalExtendedValueType::SignedOrUnsignedInteger;
    }
    for table in &file.value_descriptions {
        if let ValueDescription::Signal { message_id, name, value_descriptions } = table {
            all.entry((*message_id, &**name)).or_default().named_values = value_descriptions;
        }
    }
    for rule in &file.extended_multiplex {
        all.entry((rule.message_id, &*rule.signal_name)).or_default().multiplexing.push(rule);
    }
    all
}

/// Long names are free text to the parser. Only identifiers are taken, so that a name never needs quoting.
fn identifier(value: &AttributeValue) -> Option<&str> {
    let AttributeValue::String(name) = value else { return None };
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')).then_some(name)
}

fn signal(source: &can_dbc::Signal, bits: Bits, added: &Additions) -> Result<Signal, String> {
    let encoding = match (added.float, bits.size, source.value_type) {
        (true, 32, _) => Encoding::Float32,
        (true, 64, _) => Encoding::Float64,
        (true, size, _) => return Err(format!("signal {} is a float of {size} bits, not of 32 or 64", source.name)),
        (false, _, ValueType::Signed) => Encoding::Signed,
        (false, _, ValueType::Unsigned) => Encoding::Unsigned,
    };
    let whole = |number: f64| (number.fract() == 0.0 && number.abs() < 2f64.powi(62)).then_some(number as i64);
    let (min, max) = (float(source.min), float(source.max));
    let mut signal = Signal {
        name: added.long_name.unwrap_or(&source.name).to_owned(),
        unit: source.unit.clone(),
        channel: (!is_switch(source)).then_some(0),
        bits,
        encoding,
        factor: source.factor,
        offset: source.offset,
        whole_scale: whole(source.factor).zip(whole(source.offset)),
        range: (min < max).then_some(min..=max),
        markers: Vec::new(),
        selector: None,
        pages: Vec::new(),
    };
    if let (Some(range), false) = (&signal.range, added.float) {
        // Half a step of slack, because a stated range is often a rounded one.
        let range = range.start() - source.factor.abs() / 2.0..=range.end() + source.factor.abs() / 2.0;
        let named = added.named_values.iter().map(|named| named.id as u64 & bits.mask());
        signal.markers = named.filter(|raw| !range.contains(&signal.scale(*raw).to_f64())).collect();
    }
    Ok(signal)
}

fn float(number: NumericValue) -> f64 {
    match number {
        NumericValue::Uint(number) => number as f64,
        NumericValue::Int(number) => number as f64,
        NumericValue::Double(number) => number,
    }
}

fn is_switch(source: &can_dbc::Signal) -> bool {
    use MultiplexIndicator::{Multiplexor, MultiplexorAndMultiplexedSignal};
    matches!(source.multiplexer_indicator, Multiplexor | MultiplexorAndMultiplexedSignal(_))
}

fn connect_multiplexers(signals: &mut [Signal], sources: &[(&can_dbc::Signal, Additions)]) -> Result<(), String> {
    use MultiplexIndicator::{MultiplexedSignal, Multiplexor, MultiplexorAndMultiplexedSignal};
    let nested = sources.iter().filter(|(source, _)| is_switch(source)).count() > 1;
    for (index, (source, added)) in sources.iter().enumerate() {
        let marked = match source.multiplexer_indicator {
            MultiplexedSignal(value) | MultiplexorAndMultiplexedSignal(value) => Some(value..=value),
            // Some tools mark a nested multiplexer with a bare M, and state its place in SG_MUL_VAL_ alone.
            Multiplexor if !added.multiplexing.is_empty() => None,
            _ => continue,
        };
        let selects = |other: &can_dbc::Signal| match added.multiplexing.first() {
            Some(rule) => other.name == rule.multiplexor_signal_name,
            None => other.multiplexer_indicator == Multiplexor,
        };
        let mut switches = (0..sources.len()).filter(|other| selects(sources[*other].0));
        let (Some(switch), None) = (switches.next(), switches.next()) else {
            return Err(format!("signal {} is multiplexed, but has no multiplexer or several", source.name));
        };
        let ranges = added.multiplexing.iter().flat_map(|rule| &rule.mappings);
        let values: Vec<_> = ranges
            .map(|range| range.min_value..=range.max_value)
            .chain(marked.filter(|_| !nested || added.multiplexing.is_empty()))
            .collect();
        signals[switch].pages.extend(values.iter().cloned());
        signals[index].selector = Some(Selector { switch, values });
    }
    for (index, (source, added)) in sources.iter().enumerate() {
        if is_switch(source) {
            // A named value is a page too, even if no signal lies on it.
            signals[index].pages.extend(added.named_values.iter().map(|named| named.id as u64..=named.id as u64));
        }
        let switch_of = |signal: &usize| Some(signals[*signal].selector.as_ref()?.switch);
        if std::iter::successors(Some(index), switch_of).nth(MAX_MULTIPLEXER_DEPTH).is_some() {
            return Err(format!("the multiplexers of signal {} select each other in a circle", source.name));
        }
    }
    Ok(())
}
