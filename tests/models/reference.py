"""The published formulas in float64 NumPy, slow and literal, reading the authors' key names.

Each model takes a state dict and (N, D) features, and gives the logits, the slide embedding, the
patches' scores and the patches' logits.
"""

import math

import numpy as np

ACTIVATIONS = {
    "relu": lambda v: np.maximum(v, 0),
    "gelu": lambda v: v * (1 + np.vectorize(math.erf)(v / math.sqrt(2))) / 2,
    "tanh": np.tanh,
}
relu, gelu = ACTIVATIONS["relu"], ACTIVATIONS["gelu"]


def lrelu(v):
    return np.where(v > 0, v, 0.01 * v)


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def softmax(v, axis=-1):
    exponentials = np.exp(v - v.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def linear(w, name, v):
    return v @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)


def layer_norm(w, name, v):
    standard = (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 1e-5)
    return standard * w[f"{name}.weight"] + w[f"{name}.bias"]


def slide_down_rows(kernel, matrix):
    padded = np.pad(matrix, [(len(kernel) // 2,) * 2, (0, 0)])
    return sum(weight * padded[tap : tap + len(matrix)] for tap, weight in enumerate(kernel))


def for_predicted_class(per_class, logits):
    if len(logits) == 1:
        return per_class[:, 0] * np.sign(logits[0])
    return per_class[:, logits.argmax()]


def attention_logits(w, hidden, content, gate, score, act="tanh"):
    inner = ACTIVATIONS[act](linear(w, content, hidden))
    return linear(w, score, inner * sigmoid(linear(w, gate, hidden)) if gate else inner)


def abmil(w, x, *, embed, attention, classifier, act="relu", att_act="tanh"):
    for layer in embed:
        x = ACTIVATIONS[act](linear(w, layer, x))
    a = attention_logits(w, x, *attention, att_act)[:, 0]
    z = softmax(a) @ x
    return linear(w, classifier, z), z, a, linear(w, classifier, x)


def amil(w, x, *, net):
    h = relu(linear(w, f"{net}.0", x))
    names = (f"{net}.3.attention_{part}" for part in ("a.0", "b.0", "c"))
    a = attention_logits(w, h, *names)[:, 0]
    z, alone = (relu(linear(w, "rho.0", v)) for v in (softmax(a) @ h, h))
    return linear(w, "classifier", z), z, a, linear(w, "classifier", alone)


def clam_mb(w, x, *, attention, act="relu"):
    h = ACTIVATIONS[act](linear(w, "attention_net.0", x))
    a = attention_logits(w, h, *attention)
    classes = range(a.shape[1])
    z = np.array([softmax(a[:, c]) @ h for c in classes])
    logits = np.concatenate([linear(w, f"classifiers.{c}", z[c]) for c in classes])
    patch_logits = np.hstack([linear(w, f"classifiers.{c}", h) for c in classes])
    return logits, z, a[:, logits.argmax()], patch_logits


def dsmil(w, x, *, value_relu=None):
    is_deep = "b_classifier.q.0.weight" in w

    def predict(bag):
        q = linear(w, "b_classifier.q.0" if is_deep else "b_classifier.q", bag)
        q = np.tanh(linear(w, "b_classifier.q.2", relu(q))) if is_deep else q
        v = linear(w, "b_classifier.v.1", bag) if "b_classifier.v.1.weight" in w else bag
        v = relu(v) if value_relu else v
        critical = linear(w, "i_classifier.fc.0", bag).argmax(0)
        a = np.array([q @ q[row] / math.sqrt(q.shape[1]) for row in critical])
        z = softmax(a) @ v
        logits = (w["b_classifier.fcc.weight"] * z).sum((1, 2)) + w["b_classifier.fcc.bias"]
        return logits[:1], z, a[0]  # the first label is explained

    return *predict(x), np.array([predict(patch[None])[0] for patch in x])


def plain_mixing(w, name, u, n_heads, masked):
    qkv = u @ w[f"{name}.in_proj_weight"].T + w[f"{name}.in_proj_bias"]
    q, k, v = (np.array(np.hsplit(part, n_heads)) for part in np.hsplit(qkv, 3))
    logits = q @ k.mT / math.sqrt(q.shape[2])
    if masked:
        logits[:, 1:, 0] = -np.inf
    a = softmax(logits)
    return linear(w, f"{name}.out_proj", np.hstack(a @ v)), a


def alibi_mixing(w, name, u, positions):
    places = np.vstack([(0, 0), positions])
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    mixed, a = [], []
    for head in range(2):
        q, k, v = (linear(w, f"{name}.{r}_encoders.{head}", u) for r in ("query", "key", "value"))
        a.append(softmax(q @ k.T / math.sqrt(q.shape[1])))
        own = f"{name}.attentions.{head}"
        slope = w[f"{own}.bias_scale"] / w[f"{own}.scale_distance.running_mean"]
        mixed.append((a[-1] - slope * distances) @ v)
    return linear(w, f"{name}.fc", np.hstack(mixed)), np.array(a)


def mean_pooling(w, x, *, layers):
    def predict(v):
        for name in layers[:-1]:
            v = relu(linear(w, name, v))
        return linear(w, layers[-1], v)

    logits, own = predict(x.mean(0)), predict(x)
    return logits, x.mean(0), for_predicted_class(own, logits), own


def vit(w, x, *, n_heads=8, positions=None, masked=False):
    t = np.vstack([w["class_token"], gelu(linear(w, "project_features.0", x))])
    for name in ("transformer.layers.0", "transformer.layers.1"):
        u = layer_norm(w, f"{name}.0.norm", t)
        if positions is None:
            mixed, a = plain_mixing(w, f"{name}.0.mhsa", u, n_heads, masked)
        else:
            mixed, a = alibi_mixing(w, f"{name}.0.mhsa", u, positions)
        t = t + mixed
        inner = gelu(linear(w, f"{name}.1.1", layer_norm(w, f"{name}.1.0", t)))
        t = t + linear(w, f"{name}.1.4", inner)
    t = layer_norm(w, "transformer.norm", t)
    logits = linear(w, "mlp_head.0", t)
    return logits[0], t[0], a[:, 0, 1:].mean(0), logits[1:]


def trident(w, x, *, heads):
    w = {key.rpartition("_encoder.model.")[2]: value for key, value in w.items()}

    def predict(bag):
        h = gelu(linear(w, "pre_attention_layers.0", bag))
        a = [attention_logits(w, h, *layers)[:, 0] for layers in heads]
        z = np.concatenate([softmax(row) @ h for row in a])
        if len(heads) > 1:
            z = linear(w, "image_pooler.condensing_layer", z)
        z = gelu(linear(w, "post_attention_layers.0", z))
        scores = np.log(softmax(np.array(a)).mean(0)) if len(heads) > 1 else a[0]
        if "classification_head.weight" in w:
            return linear(w, "classification_head", z), z, scores
        return linear(w, "classifier.2", relu(linear(w, "classifier.0", z))), z, scores

    return *predict(x), np.array([predict(patch[None])[0] for patch in x])


def nystrom(w, name, u, crop, landmarks, iterations):
    """The layer's output, and the class token's row of the whole attention matrix."""
    count = len(u)
    padding = -count % landmarks
    u = np.pad(u, [(padding, 0), (0, 0)])
    kernels = w[f"{name}.res_conv.weight"][:, 0, :, 0]
    q, k, v = (
        np.array(np.hsplit(part, len(kernels)))
        for part in np.hsplit(linear(w, f"{name}.to_qkv", u), 3)
    )
    q = q / math.sqrt(q.shape[2])
    q_marks, k_marks = (np.stack(np.split(t, landmarks, axis=1), 1).mean(2) for t in (q, k))
    a1, a2, a3 = softmax(q @ k_marks.mT), softmax(q_marks @ k_marks.mT), softmax(q_marks @ k.mT)
    z = a2.mT / (a2.sum(2).max() * a2.sum(1).max())
    eye = np.eye(landmarks)
    for _ in range(iterations):
        y = a2 @ z
        z = z @ (13 * eye - y @ (15 * eye - y @ (7 * eye - y))) / 4
    dense = a1 @ z @ a3
    heads = [dense[h] @ v[h] + slide_down_rows(kernels[h], v[h]) for h in range(len(kernels))]
    out = linear(w, f"{name}.to_out.0", np.hstack(heads))
    start = padding if crop == "last" else 0
    return out[start : start + count], dense[:, start, padding:].mean(0)


def transmil(
    w, x, *, embed, layers, classifier, act="relu", crop="last", num_landmarks=8, pinv_iterations=6
):
    count, side = len(x), math.ceil(math.sqrt(len(x)))
    h = x
    for name in embed:
        h = ACTIVATIONS[act](linear(w, name, h))
    t = np.vstack([w["cls_token"][0], h, h[: side * side - count]])
    for index, (norm, attention) in enumerate(layers):
        update, row = nystrom(
            w, attention, layer_norm(w, norm, t), crop, num_landmarks, pinv_iterations
        )
        t = t + update
        if index == 0:
            grid = t[1:].reshape(side, side, -1).copy()
            for name in ("pos_layer.proj", "pos_layer.proj1", "pos_layer.proj2"):
                kernel = w[f"{name}.weight"][:, 0]
                size = kernel.shape[1]
                padded = np.pad(grid, [(size // 2,) * 2, (size // 2,) * 2, (0, 0)])
                for i, j in np.ndindex(size, size):
                    shifted = padded[i : i + side, j : j + side].reshape(side * side, -1)
                    t[1:] += kernel[:, i, j] * shifted
                t[1:] += w[f"{name}.bias"]
    t = layer_norm(w, "norm", t)
    logits = linear(w, classifier, t)
    return logits[0], t[0], row[1 : count + 1], logits[1 : count + 1]


def wikg(w, x, *, agg_type, topk=6, pool="mean"):
    g = lrelu(linear(w, "_fc1.0", x))
    h = (g + g.mean(0)) / 2
    e, t = linear(w, "W_head", h), linear(w, "W_tail", h)
    m = np.empty_like(e)
    for i, similarity in enumerate(e @ t.T / math.sqrt(h.shape[1])):
        near = np.argsort(-similarity)[:topk]
        p = softmax(similarity[near])[:, None]
        gamma = np.tanh(e[i] + p * t[near] + (1 - p) * e[i])
        m[i] = softmax(t[near].sum(1) * gamma.sum(1)) @ t[near]
    if agg_type == "bi-interaction":
        o = lrelu(linear(w, "linear1", e + m)) + lrelu(linear(w, "linear2", e * m))
    else:
        o = lrelu(linear(w, "linear", e + m if agg_type == "gcn" else np.hstack([e, m])))
    patch_logits = linear(w, "fc", layer_norm(w, "norm", o))
    if pool == "attn":
        a = linear(w, "readout.gate_nn.2", lrelu(linear(w, "readout.gate_nn.0", o)))[:, 0]
        z = layer_norm(w, "norm", softmax(a) @ o)
        return linear(w, "fc", z), z, a, patch_logits
    readout = o.mean(0) if pool == "mean" else o.max(0)
    z = layer_norm(w, "norm", readout)
    logits = linear(w, "fc", z)
    shares = (w["norm.weight"] * (o - o.mean(1, keepdims=True))) @ w["fc.weight"].T
    shares /= len(o) * math.sqrt(readout.var() + 1e-5)
    scores = for_predicted_class(shares if pool == "mean" else patch_logits, logits)
    return logits, z, scores, patch_logits


def s4mil(w, x):
    u = layer_norm(w, "s4_block.0", relu(linear(w, "fc1.0", x)))
    a = -np.exp(w["s4_block.1.kernel.log_A_real"]) + 1j * w["s4_block.1.kernel.A_imag"]
    decay = np.exp(np.exp(w["s4_block.1.kernel.log_dt"])[:, None] * a)
    c = (w["s4_block.1.kernel.C"] @ [1, 1j]) * (decay - 1) / a
    state, y = 0, np.empty_like(u)
    for step, token in enumerate(u):
        state = decay * state + token[:, None]
        y[step] = 2 * (c * state).sum(1).real + w["s4_block.1.D"] * token
    mix = "s4_block.1.output_linear.0"
    value, gate = np.hsplit(gelu(y) @ w[f"{mix}.weight"][:, :, 0].T + w[f"{mix}.bias"], 2)
    v = value * sigmoid(gate)
    logits, patch_logits = linear(w, "fc2", v.max(0)), linear(w, "fc2", v)
    return logits, v.max(0), for_predicted_class(patch_logits, logits), patch_logits


def regions(u, regions_a_side):
    """The zero-padded rows, and the rows that each region holds."""
    cells = math.ceil(math.ceil(math.sqrt(len(u))) / regions_a_side)
    side = cells * regions_a_side
    grid = np.arange(side * side).reshape(side, side)
    corners = range(0, side, cells)
    members = [grid[i : i + cells, j : j + cells].ravel() for i in corners for j in corners]
    return np.pad(u, [(0, side * side - len(u)), (0, 0)]), members


def self_attention(w, name, tokens, heads):
    q, k, v = (np.hsplit(part, heads) for part in np.hsplit(linear(w, f"{name}.qkv", tokens), 3))
    outputs = []
    for h in range(heads):
        logits = q[h] @ k[h].T / math.sqrt(q[h].shape[1])
        if f"{name}.pe.weight" in w:
            kernel = w[f"{name}.pe.weight"][h, 0, :, 0]
            logits = logits + slide_down_rows(kernel, logits) + w[f"{name}.pe.bias"][h]
        outputs.append(softmax(logits) @ v[h])
    return linear(w, f"{name}.proj", np.hstack(outputs))


def rrtmil(
    w, x, *, layers, act="relu", da_act="relu", all_shortcut=False, crmsa_heads=8, region_num=8
):
    h = h0 = ACTIVATIONS[act](linear(w, "patch_to_emb.0", x))
    for layer in layers:
        rows, members = regions(layer_norm(w, f"{layer}.norm", h), region_num)
        heads = len(w[f"{layer}.attn.attn.pe.bias"])
        for region in members:
            rows[region] = self_attention(w, f"{layer}.attn.attn", rows[region], heads)
        h = h + rows[: len(h)]

    across = "online_encoder.cr_msa"
    rows, members = regions(layer_norm(w, f"{across}.norm", h), 8)
    phi = f"{across}.attn.phi"
    slots = (
        rows @ w[phi] if phi in w else linear(w, f"{phi}.2", np.tanh(linear(w, f"{phi}.0", rows)))
    )
    update = np.zeros_like(rows)
    for k, slot in enumerate(slots.T):
        summaries = np.array([softmax(slot[region]) @ rows[region] for region in members])
        answers = self_attention(w, f"{across}.attn.attn", summaries, crmsa_heads)
        for region, answer in zip(members, answers, strict=True):
            scaled = (slot[region] - slot[region].min()) / (np.ptp(slot[region]) + 1e-8)
            update[region] += np.outer(softmax(slots[region])[:, k] * scaled, answer)
    h = h + update[: len(h)]

    h = layer_norm(w, "online_encoder.norm", h + h0 if all_shortcut else h)
    pool = "pool_fn.attention.attention"
    a = attention_logits(w, h, f"{pool}.0", None, f"{pool}.2", da_act)[:, 0]
    z = softmax(a) @ h
    return linear(w, "predictor", z), z, a, linear(w, "predictor", h)
