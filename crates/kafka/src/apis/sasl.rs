//! SaslHandshake and SaslAuthenticate, with PLAIN and SCRAM. The broker checks the credentials.
//!
//! A connection logs in once, before its other requests, and has one attempt. After version 0 of the handshake, which
//! older clients use, the tokens travel without a request around them, and only closing can tell of a failure.

use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use skidway_broker::operations::{Exchange, Mechanism};
use skidway_model::{Error, ErrorCode, Result};

use super::{Call, Session, cluster, text};
use crate::connection::Close;
use crate::errors::Failure;
use crate::wire::{Body, Request};

const MECHANISMS: [(&str, Option<Mechanism>); 3] =
    [("PLAIN", None), ("SCRAM-SHA-256", Some(Mechanism::Sha256)), ("SCRAM-SHA-512", Some(Mechanism::Sha512))];

const OUT_OF_TURN: &str = "SASL begins with a handshake, once, before a connection's other requests";

/// How far a connection's login has come.
pub enum Stage {
    Open,
    Talking { next: Token, is_bare: bool },
    Over(std::result::Result<(), Close>),
}

/// What the client sends next.
pub enum Token {
    Plain,
    ScramFirst(Mechanism),
    ScramFinal(Box<Exchange>),
}

impl Stage {
    pub fn takes_bare_tokens(&self) -> bool {
        matches!(self, Self::Talking { is_bare: true, .. })
    }

    /// Gives the whole frame of the reply.
    pub async fn answer(&mut self, session: &Session, request: Request) -> std::result::Result<Vec<u8>, Close> {
        let (call, began) = (Call::new(session, request.header), Instant::now());
        session.shared.metrics.count_request(call.header.api.name);
        let reply = match (request.body, &*self) {
            (Body::ApiVersions(request), _) => call.reply(&cluster::api_versions(&call, &request)),
            (Body::SaslHandshake(request), Self::Open) => call.reply(&self.choose(&call, &request.mechanism)),
            (Body::SaslAuthenticate(request), Self::Talking { .. }) => {
                let outcome = match self.advance(session, &request.auth_bytes).await {
                    // Clients give up for good on any error in this reply, and try again after a closed connection.
                    Err(error) if error.is_retriable() => return Err(close_after(&error)),
                    outcome => outcome.map_err(|error| Failure::new(Code::SaslAuthenticationFailed, error.message)),
                };
                let (code, message) = call.verdict(&outcome);
                let response = SaslAuthenticateResponse::default().with_error_code(code).with_error_message(message);
                call.reply(&response.with_auth_bytes(Bytes::from(outcome.unwrap_or_default())))
            }
            (body, _) => {
                *self = Self::Over(Err(Close::LoginFailed(OUT_OF_TURN.to_owned())));
                match body {
                    Body::SaslHandshake(_) => call.reply(&refuse_handshake(&call)),
                    _ => call.reply(&refuse_token(&call)),
                }
            }
        };
        session.shared.metrics.time_request(call.header.api.name, began.elapsed());
        Ok(reply?.chunks.concat())
    }

    /// Gives the whole frame of the reply, or nothing after a failure.
    pub async fn take_bare_token(&mut self, session: &Session, token: &[u8]) -> Vec<u8> {
        let framed = |answer: String| [&(answer.len() as u32).to_be_bytes()[..], answer.as_bytes()].concat();
        self.advance(session, token).await.map(framed).unwrap_or_default()
    }

    fn choose(&mut self, call: &Call<'_>, wanted: &str) -> SaslHandshakeResponse {
        let names = MECHANISMS.map(|(name, _)| name);
        let response = SaslHandshakeResponse::default().with_mechanisms(names.map(text).into());
        let Some((_, scram)) = MECHANISMS.into_iter().find(|(name, _)| *name == wanted) else {
            let cause = format!("it asked for a SASL mechanism other than {}", names.join(", "));
            *self = Self::Over(Err(Close::LoginFailed(cause)));
            return response.with_error_code(call.code(Code::UnsupportedSaslMechanism));
        };
        *self = Self::Talking { next: scram.map_or(Token::Plain, Token::ScramFirst), is_bare: call.version() == 0 };
        response
    }

    /// Takes the client's token, and gives the broker's.
    async fn advance(&mut self, session: &Session, token: &[u8]) -> Result<String> {
        let (operations, peer) = (&session.shared.operations, session.peer.address);
        let step = async {
            let Self::Talking { next, is_bare } = std::mem::replace(self, Self::Over(Ok(()))) else {
                return Err(Error::new(ErrorCode::InvalidRequest, OUT_OF_TURN));
            };
            let (login, answer) = match next {
                Token::Plain => {
                    let (user, password) = plain_credentials(token)?;
                    (operations.log_in_with_password(user, password, peer).await?, String::new())
                }
                Token::ScramFirst(mechanism) => {
                    let (exchange, challenge) = operations.begin_scram(mechanism, token)?;
                    *self = Self::Talking { next: Token::ScramFinal(Box::new(exchange)), is_bare };
                    return Ok(challenge);
                }
                Token::ScramFinal(exchange) => operations.finish_scram(*exchange, token, peer).await?,
            };
            session.settle(login);
            Ok(answer)
        };
        step.await.inspect_err(|error| *self = Self::Over(Err(close_after(error))))
    }
}

fn close_after(error: &Error) -> Close {
    match error.code {
        ErrorCode::Unauthenticated | ErrorCode::TooManyLogins => Close::LoginRefused,
        _ => Close::LoginFailed(error.message.clone()),
    }
}

/// The user and the password in a token of RFC 4616.
fn plain_credentials(token: &[u8]) -> Result<(&str, &str)> {
    let parts: Vec<_> = str::from_utf8(token).unwrap_or_default().splitn(4, '\0').collect();
    let fault = match parts[..] {
        [acting_as, user, password] if acting_as.is_empty() || acting_as == user => return Ok((user, password)),
        [_, _, _] => "a user cannot act as another; leave the authorization id out",
        _ => "a PLAIN token is a user and a password in UTF-8, each after a zero byte",
    };
    Err(Error::new(ErrorCode::InvalidRequest, fault))
}

pub(super) fn refuse_handshake(call: &Call<'_>) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(call.code(Code::IllegalSaslState))
}

pub(super) fn refuse_token(call: &Call<'_>) -> SaslAuthenticateResponse {
    let response = SaslAuthenticateResponse::default().with_error_code(call.code(Code::IllegalSaslState));
    response.with_error_message(Some(OUT_OF_TURN.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_token_names_one_user_and_a_refusal_does_not_quote_it() {
        for token in ["\0ada\0sésame", "ada\0ada\0sésame"] {
            assert_eq!(plain_credentials(token.as_bytes()), Ok(("ada", "sésame")));
        }
        for token in [&b"root\0ada\0sesame"[..], b"ada\0sesame", b"\0ada\0sesame\0", b"\0ada\0sesame\xff", b""] {
            assert!(!plain_credentials(token).unwrap_err().message.contains("sesame"));
        }
    }
}
