"""The ways in which a scripted server fails."""

import grpc

from worldloom.router import errors


async def refuse(context, reason):
    await errors.refuse(context, errors.RpcError(errors.Reason[reason], "as scripted"))


async def lose_answer(context):
    await context.abort(grpc.StatusCode.UNAVAILABLE, "cut")
