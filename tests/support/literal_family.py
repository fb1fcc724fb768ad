"""The rest of the family as their formulas read, one case and one behaviour at a time."""

from itertools import combinations, pairwise
from types import SimpleNamespace

import numpy as np
import torch
from torch.nn import functional as F

from tests.support.literal import Literal


class LiteralFamily(Literal):
    def case(self, batch, cut=None, dropped=None, second=False):
        """The logit of a batch of one, and a dict of what was computed on the way.

        `cut` is a pair of fields to unlink; `dropped` a (behaviour, order) of the co-action sum.
        """
        shape, self.seen, self.age = self.shape, {"attention": []}, _bucket(np.ravel(batch.age)[0])
        static, t, padded, masks = self.embed(batch)
        t, histories = t[0], [b[0][mask[0]] for b, mask in zip(padded, masks, strict=True)]
        prefix = "second." * second
        pooled, features, branches = [], [], []
        for n, (b, history) in enumerate(zip(histories, batch.histories, strict=True)):
            name, branch = f"sequences.{n}", f"sequences.{n + len(histories)}"
            if shape.kind == "dien":
                outs = [self.dien(name, t, b)]
            elif shape.kind == "dsin":
                outs = self.dsin(name, t, b, history.time)
            elif shape.kind == "can":
                outs = [self.gated(prefix + name, name, t, b)]
            else:
                outs = [b.mean(0) if len(b) else self.w[f"{name}.fallback"]]
            pooled += outs
            features += [part for out in outs for part in (out, t * out)]
            if shape.kind == "can-micro":
                first = sum(map(len, histories[:n]))
                branches.append(self.co_action(batch, history, first, dropped))
            elif shape.branch != "none" and not second:
                out = self.w[f"{branch}.fallback"]
                if len(b) and shape.branch == "gru":
                    out = self.gru(f"{branch}.encoder", b)[-1]
                elif len(b):
                    out = self.weights(branch, t, b) @ b
                branches += [out, t * out]
        fields = [self.own_field(batch, field) for field in self.schema.fields]
        crossed, term = [], 0
        if shape.kind == "can-fields":
            crossed = [self.field_attention(self.projected(fields + pooled), cut)]
        elif shape.kind in ("deepfm", "xdeepfm"):
            term = self.wide(self.projected(fields + pooled))
        elif shape.base == "dcn" and not second:
            crossed = [self.cross(torch.cat(fields))]
        elif shape.base == "fibinet" and not second:
            crossed = [self.fibinet(self.projected(fields))]
        x = torch.cat([static[0], *crossed, *branches, t, *features])
        x = crossed[0] if shape.kind == "can-fields" else x
        for layer in range(len(shape.tower)):
            x = self.linear(f"{prefix}tower.{2 * layer}", x).relu()
        return float(self.linear(f"{prefix}tower.{2 * len(shape.tower)}", x)[0] + term)

    def embed(self, batch, extra=0):
        own = self.shape
        self.shape = SimpleNamespace(**vars(own) | {"positions": own.kind == "can"})
        try:
            return super().embed(batch, extra)
        finally:
            self.shape = own

    def own_field(self, batch, field):
        of_item = field.side == "item"
        values = batch.items[field.name][batch.candidate] if of_item else batch.fields[field.name]
        return self.field(field, values)[0]

    def projected(self, fields):
        maps = (self.w.get(f"fields.projection.maps.{n}.weight") for n in range(len(fields)))
        return [e if matrix is None else matrix @ e for matrix, e in zip(maps, fields, strict=True)]

    def weights(self, name, t, b):
        x = torch.stack([torch.cat([t, one, t * one, t - one]) for one in b])
        hidden = self.linear(f"{name}.attention.first", x).relu()
        return self.linear(f"{name}.attention.last", hidden)[:, 0].softmax(0)

    def gated(self, name, attention_of, t, b):
        out = torch.zeros_like(t) if len(b) else self.w[f"{name}.fallback"]
        for a, one in zip(self.weights(attention_of, t, b) if len(b) else (), b, strict=True):
            hidden = self.linear(f"{name}.gates.first", torch.cat([t, one, t * one, t - one]))
            by_head = zip(
                self.w[f"{name}.gates.last_weight"],
                hidden.relu().chunk(self.shape.heads),
                strict=True,
            )
            logit = torch.cat([matrix @ own for matrix, own in by_head])
            logit = logit + self.w[f"{name}.gates.last_bias"]
            if self.shape.feature_age:
                logit = logit + self.w[f"{name}.gates.age"][self.age]
            out = out + a * torch.sigmoid(logit / self.shape.temperature) * one
        return out

    def field_attention(self, e, cut):
        name, shape, count = "fields.mixer", self.shape, len(e)
        wq, wk, wv = (
            self.w[f"{name}.attention.projections.{0 if shape.shared_projection else n}.weight"]
            for n in range(3)
        )
        bias = self.w[f"{name}.attention.bias"] if shape.pair_bias else torch.zeros(count, count)
        u, self.seen["pairs"], self.seen["gates"] = [], np.zeros((count, count)), []
        for i in range(count):
            others = [j for j in range(count) if j != i]
            s = [(wq @ e[i]) @ (wk @ e[j]) / len(e[i]) ** 0.5 + bias[i, j] for j in others]
            a = torch.stack(s).softmax(0)
            c = sum(a[n] * (wv @ e[j]) * ((i, j) != cut) for n, j in enumerate(others))
            logit = self.linear(f"{name}.gates", torch.cat([e[i], c]))
            if shape.feature_age:
                logit = logit + self.w[f"{name}.gates.age"][self.age]
            g = torch.sigmoid(logit / shape.temperature)
            u.append(g * c)
            self.seen["pairs"][i, others] = a.numpy()
            self.seen["gates"].append(g.numpy())
        x = [*e, *u]
        if shape.fusion == "product":
            x = [*(one * other for one, other in zip(e, u, strict=True)), *e, sum(u) / count]
        return torch.cat(x)

    def co_action(self, batch, history, first, dropped):
        sums = []
        for number, field in enumerate(("item", "category")):
            codes = batch.items[field]
            numbers = self.w[f"embeddings.co_action_tables.{2 + number}"][codes[batch.candidate[0]]]
            w1, w2 = numbers[:128].view(16, 8), numbers[128:].view(8, 4)
            for order in range(3):
                total = torch.zeros(12, dtype=self.dtype)
                for n, item in enumerate(history.item, first):
                    x = self.w[f"embeddings.co_action_tables.{number}"][codes[item]]
                    h1 = torch.tanh(x ** (order + 1) @ w1)
                    total = total + torch.cat([h1, h1 @ w2]) * ((n, order) != dropped)
                sums.append(total)
        return torch.cat(sums)

    def gru(self, name, inputs, attention=None):
        h, states = torch.zeros_like(inputs[0]), []
        u_reset, u_update, u_new = self.w[f"{name}.on_state.weight"].chunk(3)
        for step, x in enumerate(inputs):
            x_reset, x_update, x_new = self.linear(f"{name}.on_input", x).chunk(3)
            r, u = torch.sigmoid(x_reset + u_reset @ h), torch.sigmoid(x_update + u_update @ h)
            u = u if attention is None else attention[step] * u
            h = (1 - u) * h + u * torch.tanh(x_new + r * (u_new @ h))
            states.append(h)
        return torch.stack(states)

    def dien(self, name, t, b):
        if not len(b):
            return self.w[f"{name}.fallback"]
        h = self.gru(f"{name}.encoder", b)
        a = (h @ self.w[f"{name}.attention.weight"] @ t).softmax(0)
        self.seen["attention"] += a.tolist()
        return self.gru(f"{name}.evolver", h, a)[-1]

    def dsin(self, name, t, b, time):
        if not len(b):
            return self.w[f"{name}.fallback"].chunk(2)
        starts = [
            n for n in range(len(b)) if not n or time[n] - time[n - 1] > self.shape.session_gap
        ]
        sessions, interests = list(pairwise([*starts, len(b)])), []
        for k, (start, stop) in enumerate(sessions):
            bias = (
                self.w[f"{name}.session_bias"][len(sessions) - 1 - k]
                + self.w[f"{name}.dimension_bias"]
            )
            x = b[start:stop] + bias + self.w[f"{name}.place_bias"][: stop - start, None]
            parts = (
                p.chunk(self.shape.heads, 1)
                for p in self.linear(f"{name}.encoder.project", x).chunk(3, 1)
            )
            heads = [
                (q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in zip(*parts, strict=True)
            ]
            x = self.norm(
                f"{name}.encoder.first_norm",
                x + self.linear(f"{name}.encoder.merge", torch.cat(heads, 1)),
            )
            fed = self.linear(
                f"{name}.encoder.narrow", self.linear(f"{name}.encoder.widen", x).relu()
            )
            interests.append(self.norm(f"{name}.encoder.second_norm", x + fed).mean(0))
        forward = self.lstm(f"{name}.encoder.lstm", "", interests)
        backward = self.lstm(f"{name}.encoder.lstm", "_reverse", interests[::-1])[::-1]
        states = torch.stack(interests), torch.cat([torch.stack(forward), torch.stack(backward)], 1)
        a = [
            (own @ matrix @ t).softmax(0)
            for own, matrix in zip(states, self.w[f"{name}.attention"], strict=True)
        ]
        for k, (start, stop) in enumerate(sessions):
            self.seen["attention"] += [float(a[0][k] + a[1][k]) / 2 / (stop - start)] * (
                stop - start
            )
        return [weights @ own for weights, own in zip(a, states, strict=True)]

    def norm(self, name, x):
        centred = x - x.mean(1, keepdim=True)
        scaled = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
        return scaled * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def lstm(self, name, way, inputs):
        h = c = torch.zeros(self.shape.width // 2, dtype=self.dtype)
        states = []
        for x in inputs:
            i, f, g, o = sum(
                F.linear(
                    v, self.w[f"{name}.weight_{of}_l0{way}"], self.w[f"{name}.bias_{of}_l0{way}"]
                )
                for of, v in (("ih", x), ("hh", h))
            ).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            states.append(h)
        return states

    def wide(self, e):
        linear = self.w["fields.wide.linear.weight"][0] @ torch.cat(e)
        if self.shape.kind == "deepfm":
            return linear + sum(one @ other for one, other in combinations(e, 2))
        maps, sums = e, []
        for layer in range(len(self.shape.cin)):
            products = torch.stack([one * other for one in maps for other in e])
            maps = list(self.w[f"fields.wide.layers.{layer}.weight"] @ products)
            sums += [own.sum() for own in maps]
        return linear + self.w["fields.wide.out.weight"][0] @ torch.stack(sums)

    def cross(self, x0):
        x = x0
        for w, b in zip(self.w["fields.cross.weights"], self.w["fields.cross.biases"], strict=True):
            x = torch.outer(x0, x) @ w + b + x
        return x

    def fibinet(self, e):
        z = torch.stack([one.mean() for one in e])
        squeezed = (self.w["fields.pairs.squeeze.weight"] @ z).relu()
        a = (self.w["fields.pairs.excite.weight"] @ squeezed).relu()
        both = zip(
            (e, [a[n] * one for n, one in enumerate(e)]),
            self.w["fields.pairs.bilinear"],
            strict=True,
        )
        return torch.cat(
            [v[i] @ w[i] * v[j] for v, w in both for i, j in combinations(range(len(e)), 2)]
        )


def _bucket(seconds):
    return 0 if seconds <= 0 else min(max(int(np.ceil(np.log(seconds) / np.log(4) - 1e-9)), 1), 9)
