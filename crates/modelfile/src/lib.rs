//! The envelope of a model file: its kind, format version and checksum.
//!
//! A model is JSON: `{"format": "vocfleet-KIND", "version": N, "sha256": "...", "model": {...}}`. The checksum covers
//! the text of `model`, so a changed digit is found as surely as a cut-off file.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// A kind of model, and the format version of it that this release writes.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub kind: &'static str,
    pub version: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a vocfleet {expected} model, or a damaged one: {cause}")]
    Damaged { expected: &'static str, cause: String },
    #[error("this is a {found} model, where a {expected} model is needed")]
    OtherKind { expected: &'static str, found: String },
    #[error("the model has format version {found}, and this release reads version {known}; upgrade vocfleet")]
    OtherVersion { found: u32, known: u32 },
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: String,
    version: u32,
    sha256: String,
    #[serde(borrow)]
    model: &'a RawValue,
}

const PREFIX: &str = "vocfleet-";

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The name of a model file's exact bytes, which every result that it produces carries.
pub fn id(file: &[u8]) -> String {
    sha256(file)[..16].to_owned()
}

/// The kind that a file claims to be, whether the envelope is all of it or sits in a safetensors header.
pub fn kind_of(file: &[u8]) -> Option<&str> {
    let start = file.windows(PREFIX.len()).position(|window| window == PREFIX.as_bytes())? + PREFIX.len();
    let length = file[start..].iter().take(32).take_while(|byte| byte.is_ascii_lowercase()).count();
    str::from_utf8(&file[start..start + length]).ok()
}

impl Format {
    /// JSON has no NaN or infinity: a model must hold `Option`s where a number can be absent.
    pub fn write(self, model: &impl Serialize) -> String {
        let model = serde_json::value::to_raw_value(model).expect("models are plain data");
        let envelope = Envelope {
            format: format!("{PREFIX}{}", self.kind),
            version: self.version,
            sha256: sha256(model.get().as_bytes()),
            model: &model,
        };
        serde_json::to_string(&envelope).expect("the envelope is plain data") + "\n"
    }

    pub fn read<T: DeserializeOwned>(self, file: &[u8]) -> Result<T, Error> {
        let envelope: Envelope = serde_json::from_slice(file).map_err(|cause| self.damaged(cause))?;
        let kind = envelope.format.trim_start_matches(PREFIX);
        if kind != self.kind {
            return Err(Error::OtherKind { expected: self.kind, found: kind.to_owned() });
        }
        if envelope.version != self.version {
            return Err(Error::OtherVersion { found: envelope.version, known: self.version });
        }
        if envelope.sha256 != sha256(envelope.model.get().as_bytes()) {
            return Err(self.damaged("its checksum does not match"));
        }
        serde_json::from_str(envelope.model.get()).map_err(|cause| self.damaged(cause))
    }

    pub fn damaged(self, cause: impl ToString) -> Error {
        Error::Damaged { expected: self.kind, cause: cause.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILTER: Format = Format { kind: "filter", version: 1 };

    #[test]
    fn floats_come_back_bit_for_bit() {
        let weights = vec![0.1 + 0.2, 1e-300, -123_456.789_012_345_67];
        assert_eq!(FILTER.read::<Vec<f64>>(FILTER.write(&weights).as_bytes()).unwrap(), weights);
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let file = FILTER.write(&[1.25]);
        let refusal = |format: Format, text: &str| format.read::<Vec<f64>>(text.as_bytes()).unwrap_err().to_string();
        assert!(refusal(FILTER, &file.replace("1.25", "1.26")).contains("checksum"));
        assert!(refusal(FILTER, &file[..40]).contains("damaged"));
        assert!(refusal(Format { kind: "calibration", ..FILTER }, &file).contains("is a filter model"));
        assert!(refusal(FILTER, &file.replace("\"version\":1", "\"version\":2")).contains("upgrade"));
    }
}
