"""An SMTP server on loopback that takes mail only after STARTTLS and a login.

Its arguments are a port and the password of the user `rowplan`. It reads `smtp.pem` and `smtp.key`,
and keeps mail in the folder `mail`, with the name that the client greeted with as `X-Greeting`.
"""

import ssl
import sys
import threading
from email.message import Message

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session


class Inbox(Mailbox):
    def prepare_message(self, session: Session, envelope: Envelope) -> Message:
        message = super().prepare_message(session, envelope)
        message["X-Greeting"] = session.host_name
        return message


def authenticate(
    server: SMTP, session: Session, envelope: Envelope, mechanism: str, login: LoginPassword
) -> AuthResult:
    is_right = (login.login, login.password) == (b"rowplan", sys.argv[2].encode())
    return AuthResult(success=is_right, handled=False)


def main() -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("smtp.pem", "smtp.key")
    Controller(
        Inbox("mail"),
        hostname="127.0.0.1",
        port=int(sys.argv[1]),
        tls_context=tls,
        require_starttls=True,
        auth_required=True,
        authenticator=authenticate,
    ).start()
    threading.Event().wait()


if __name__ == "__main__":
    main()
