//! The model file: safetensors, with the card in its metadata inside the envelope that every model has.

use domain::site::{MAX_AMBIENTS, MAX_OUTCOMES, MAX_SETPOINTS};
use modelfile::Format;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};

use super::{Card, Model};
use crate::{
    Error, Records,
    network::{Link, Shape},
};

const FORMAT: Format = Format { kind: "surrogate", version: 1 };
/// The one key of the metadata. With several, their order and so the file's bytes would vary.
const KEY: &str = "vocfleet";
const RECORDS: &str = "records";
const TIMES: &str = "record_times";

#[derive(Serialize, Deserialize)]
struct Header {
    members: usize,
    records: usize,
    timed: bool,
    /// Of the bytes of the weights in the order of [`tensors`], then of the records and their times.
    tensors_sha256: String,
    card: Card,
}

/// Each tensor's name, its dimensions, and the positions of a member's weights in it. They are those of PyTorch's
/// `Linear`, stacked over the members.
fn tensors(shape: Shape, members: usize) -> Vec<(&'static str, Vec<usize>, Vec<usize>)> {
    let Shape { inputs, hidden, outputs, direct, .. } = shape;
    let of = |is: fn(&Link) -> bool| shape.links().filter(is).map(|link| shape.position(link)).collect();
    let mut tensors = vec![
        ("hidden.weight", vec![members, hidden, inputs], of(|link| matches!(link, Link::Hidden { .. }))),
        ("hidden.bias", vec![members, hidden], of(|link| matches!(link, Link::HiddenBias { .. }))),
        ("output.weight", vec![members, outputs, hidden], of(|link| matches!(link, Link::Output { .. }))),
        ("output.bias", vec![members, outputs], of(|link| matches!(link, Link::OutputBias { .. }))),
    ];
    if direct {
        tensors.push(("direct.weight", vec![members, outputs, inputs], of(|link| matches!(link, Link::Direct { .. }))));
    }
    tensors
}

impl Model {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut all: Vec<(&str, Dtype, Vec<usize>, Vec<u8>)> = Vec::new();
        for (name, dimensions, positions) in tensors(self.card.shape, self.members.len()) {
            let weights = self.members.iter().flat_map(|weights| positions.iter().map(|&at| weights[at]));
            all.push((name, Dtype::F32, dimensions, weights.flat_map(f32::to_le_bytes).collect()));
        }
        let (records, times) = (self.memory.len(), self.memory.times());
        let values = self.memory.rows().flatten().flat_map(|value| value.to_le_bytes()).collect();
        all.push((RECORDS, Dtype::F64, vec![records, self.card.names.len()], values));
        if !times.is_empty() {
            all.push((TIMES, Dtype::I64, vec![records], times.iter().flat_map(|time| time.to_le_bytes()).collect()));
        }

        let tensors_sha256 = modelfile::sha256(&all.iter().flat_map(|tensor| &tensor.3).copied().collect::<Vec<_>>());
        let (members, timed, card) = (self.members.len(), !times.is_empty(), self.card.clone());
        let header = FORMAT.write(&Header { members, records, timed, tensors_sha256, card });
        let views = all.iter().map(|(name, kind, dimensions, data)| {
            (*name, TensorView::new(*kind, dimensions.clone(), data).expect("the dimensions are those of the data"))
        });
        safetensors::serialize(views, Some([(KEY.to_owned(), header)].into())).expect("the header is small")
    }

    pub fn from_bytes(file: &[u8]) -> Result<Self, Error> {
        let damaged = |cause: &dyn std::fmt::Display| FORMAT.damaged(cause);
        // The other kinds of model are bare envelopes, which can say what they are.
        if file.starts_with(b"{") {
            FORMAT.read::<serde::de::IgnoredAny>(file)?;
        }
        let (_, metadata) = SafeTensors::read_metadata(file).map_err(|cause| damaged(&cause))?;
        let header = metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let header = header.ok_or_else(|| damaged(&"its metadata does not describe a plant"))?;
        let Header { members, records, timed, tensors_sha256, card } = FORMAT.read(header.as_bytes())?;
        if !(card.is_consistent() && (1..=256).contains(&members)) {
            return Err(damaged(&"its sizes do not agree").into());
        }

        let stored = SafeTensors::deserialize(file).map_err(|cause| damaged(&cause))?;
        let mut all = Vec::new();
        let mut read = |name: &str, kind: Dtype, dimensions: &[usize]| {
            let tensor = stored.tensor(name).map_err(|cause| damaged(&cause))?;
            all.extend_from_slice(tensor.data());
            let fits = tensor.dtype() == kind && tensor.shape() == dimensions;
            if fits { Ok(tensor.data()) } else { Err(damaged(&format_args!("{name} has the wrong shape or type"))) }
        };
        let mut weights = vec![vec![0.0; card.shape.weights()]; members];
        for (name, dimensions, positions) in tensors(card.shape, members) {
            for (index, bytes) in read(name, Dtype::F32, &dimensions)?.as_chunks().0.iter().enumerate() {
                weights[index / positions.len()][positions[index % positions.len()]] = f32::from_le_bytes(*bytes);
            }
        }
        let values = read(RECORDS, Dtype::F64, &[records, card.names.len()])?.as_chunks().0;
        let times = if timed { read(TIMES, Dtype::I64, &[records])?.as_chunks().0 } else { &[] };
        if modelfile::sha256(&all) != tensors_sha256 {
            return Err(damaged(&"the checksum of its weights does not match").into());
        }
        let (values, times) =
            (values.iter().copied().map(f64::from_le_bytes), times.iter().copied().map(i64::from_le_bytes));
        let memory = Records::from_parts(values.collect(), card.names.len(), times.collect());
        Ok(Self::new(card, weights, memory))
    }
}

impl Card {
    fn is_consistent(&self) -> bool {
        let Shape { inputs, hidden, outputs, .. } = self.shape;
        (1..=MAX_SETPOINTS).contains(&self.setpoints)
            && (self.setpoints..=self.setpoints + MAX_AMBIENTS).contains(&inputs)
            && (1..=MAX_OUTCOMES).contains(&outputs)
            && (1..=256).contains(&hidden)
            && [self.names.len(), self.scales.len()] == [inputs + outputs; 2]
            && (self.bends.len(), self.errors.len()) == (inputs, outputs)
            && self.support.has_size(self.setpoints, inputs)
    }
}
