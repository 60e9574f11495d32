"""Describes the JSON calls under /api, from the types that check their requests."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from aiohttp import web

from ripstop.protocol.answer import Refusal
from ripstop.server.http import JSON, json_response
from ripstop.store.operations import OPERATIONS


@cache
def document() -> dict[str, Any]:
    described = {name: operation for name, operation in OPERATIONS.items() if not operation.streams}
    types = [Refusal, *(type for operation in described.values() for type in (operation.request, operation.answer))]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas, paths = dict(zip(types, found, strict=True)), {}

    def body(type: object, description: str) -> dict[str, Any]:
        return {"description": description, "content": {JSON: {"schema": schemas[type]}}}

    for name, operation in described.items():
        responses = {"200": body(operation.answer, "The answer"), "default": body(Refusal, "A refusal")}
        call: dict[str, Any] = {
            "operationId": name.replace("/", "_"),
            "summary": operation.summary,
            "responses": responses,
        }
        call["description"] = f"For these roles: {', '.join(sorted(operation.roles))}."
        if operation.method == "POST":
            call["requestBody"] = body(operation.request, "The request")
        else:
            call["parameters"] = [
                {"name": key, "in": "path" if key == "id" else "query", "required": key == "id", "schema": schema}
                for key, schema in components[operation.request.__name__]["properties"].items()
            ]
        paths[f"/api/{name}" + "/{id}" * (name == "traces")] = {operation.method.lower(): call}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Ripstop", "version": version("ripstop")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }


async def describe(_: web.BaseRequest) -> web.Response:
    return json_response(document())
