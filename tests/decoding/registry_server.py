"""A loopback server for the read side of Schema Registry's REST API, and messages in its framing."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2, wrappers_pb2


class RegistryServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.requests = 0
        self.failure = None
        """A (status, body) to answer everything with, or "hang up"."""
        self.credentials = None
        self.is_strict = False
        """Whether an id is found only under the subject that is named with it."""
        self.refuses_format = True
        """Whether `format` is an error for other schemas than Protobuf, as it is in older registries."""
        self.recorded = None
        """For each request's path and query, the status and the text to answer, in place of all the above."""
        self.pool = descriptor_pool.DescriptorPool()
        for module in (timestamp_pb2, wrappers_pb2):
            self.pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def register(self, kind, text, subject=None, references=(), context="", source=None):
        """Returns the five bytes that start its messages. A reference is named as its subject is.

        `source` is the text of a Protobuf schema, if `text` is its serialized form.
        """
        schema_id = 1 + sum(each["context"] == context for each in self.schemas)
        entry = {"id": schema_id, "subject": subject or f"subject-{schema_id}", "version": 1, "schema": source or text}
        entry |= {"context": context, "serialized": text, "guid": str(uuid.UUID(int=len(self.schemas)))}
        entry["references"] = [{"name": name, "subject": name, "version": 1} for name in references]
        self.schemas.append(entry if kind == "AVRO" else entry | {"schemaType": kind})
        return b"\0" + schema_id.to_bytes(4)

    def avro(self, fields, name="Reading"):
        """Register a record with these field types. Returns a function from a dict to a message."""
        schema = {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}
        header, parsed = self.register("AVRO", json.dumps(schema)), fastavro.parse_schema(schema)

        def write(record):
            stream = BytesIO()
            fastavro.schemaless_writer(stream, parsed, record)
            return header + stream.getvalue()

        return write

    def protobuf(self, descriptor_text, references=()):
        """Register a FileDescriptorProto given as text. Returns the header."""
        file = text_format.Parse(descriptor_text, descriptor_pb2.FileDescriptorProto())
        self.pool.Add(file)
        serialized = base64.b64encode(file.SerializeToString()).decode()
        return self.register("PROTOBUF", serialized, file.name, references, source='syntax = "proto3";')

    def message_class(self, name):
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(name))

    def answer(self, target, authorization):
        if self.credentials and authorization != f"Basic {base64.b64encode(self.credentials.encode()).decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if self.recorded is not None:
            status, text = self.recorded[target.geturl()]
            return status, text.encode()
        query = {name: value for name, [value] in parse_qs(target.query).items()}
        missing = {"error_code": 40403, "message": "Schema not found"}
        match [unquote(part) for part in target.path.strip("/").split("/")]:
            case ["contexts"]:
                return 200, sorted({each["context"].strip(":") or "." for each in self.schemas})
            case ["schemas", "ids", number]:
                found = self._with_id(number, query.get("subject", ""))
            case ["schemas", "ids", number, "subjects"]:
                return 200, [
                    each["context"] + each["subject"] for each in self._with_id(number, query.get("subject", ""))
                ]
            case ["schemas", "guids", guid]:
                found = [each for each in self.schemas if each["guid"] == guid]
            case ["subjects", subject, "versions", "1"]:
                found = [each for each in self.schemas if each["context"] + each["subject"] == subject]
                missing = {"error_code": 40401, "message": "Subject not found"}
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if not found:
            return 404, missing
        entry = {name: value for name, value in found[0].items() if name in ("schema", "schemaType", "references")}
        if self.refuses_format and "format" in query and entry.get("schemaType") != "PROTOBUF":
            return 500, {"error_code": 500, "message": "Format not supported: serialized"}
        return 200, entry | ({"schema": found[0]["serialized"]} if "format" in query else {})

    def _with_id(self, number, subject):
        """The subject in any context comes first, and then any subject in the context that was named."""
        context, name = subject[: subject.rfind(":") + 1], subject[subject.rfind(":") + 1 :]
        found = [each for each in self.schemas if str(each["id"]) == number]
        exact = [each for each in found if each["subject"] == name and context in ("", each["context"])]
        return exact or [each for each in found if each["context"] == context and not (name and self.is_strict)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        if server.failure == "hang up":
            return
        status, body = server.failure or server.answer(urlsplit(self.path), self.headers["Authorization"])
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def proto_field(name, number, kind, extra=""):
    """A field of a descriptor's text. `kind` is a scalar type, or a name that starts with a dot."""
    typed = f'type_name: "{kind}"' if kind.startswith(".") else f"type: TYPE_{kind.upper()}"
    return f'field {{name: "{name}" number: {number} {typed} {extra}}}'
