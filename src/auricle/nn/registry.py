"""The trainable networks, by name or from a user's Python file."""

import runpy
from dataclasses import replace
from pathlib import Path

from auricle.errors import InputError, format_list
from auricle.features.beams import BeamExtractor
from auricle.features.steered import SteeredExtractor, SteeredExtractorV1
from auricle.io.text import normalize_name
from auricle.nn.catalogue import pair_design, sphere_design
from auricle.nn.models import (
    conbimamba,
    crnn_r,
    cv_cnn,
    cvraen,
    fa_stateformer,
    ipdnet,
    mf_amnet,
    ms,
    resnet_conformer,
    sadoanet,
    sdl,
    separator,
    shpm_cr,
    shpm_r,
    tf_mamba,
)
from auricle.nn.models.pinna import network as pinna
from auricle.nn.models.pinna import network_v1 as pinna_v1
from auricle.nn.models.pinna.signature import StreamSignature
from auricle.nn.spec import NetworkSpec

_PINNA_SPEC = NetworkSpec(
    name="pinna",
    build=pinna.Pinna,
    config=pinna.Config(),
    input=SteeredExtractor(),
    recipe="any-array",
    objective="map",
    build_export_signature=StreamSignature,
)
PINNA_V1_SPEC = replace(
    _PINNA_SPEC, build=pinna_v1.PinnaV1, config=pinna_v1.Config(), input=SteeredExtractorV1()
)
NETWORK_SPECS = (
    _PINNA_SPEC,
    replace(_PINNA_SPEC, name="pinna-large", config=pinna.LARGE_CONFIG),
    pair_design("fa-stateformer", fa_stateformer.FaStateformer, fa_stateformer.Config()),
    pair_design("crnn-r", crnn_r.CrnnR, crnn_r.Config()),
    pair_design("resnet-conformer", resnet_conformer.ResNetConformer, resnet_conformer.Config()),
    pair_design("conbimamba", conbimamba.ConBiMamba, conbimamba.Config()),
    pair_design("ipdnet", ipdnet.IpdNet, ipdnet.Config()),
    pair_design("tf-mamba", tf_mamba.TfMamba, tf_mamba.Config()),
    sphere_design("mf-amnet", mf_amnet.MfAmnet, mf_amnet.Config()),
    sphere_design("shpm-r", shpm_r.ShpmR),
    sphere_design("shpm-cr", shpm_cr.ShpmCr),
    sphere_design("ms", ms.MultiStream),
    sphere_design("cv-cnn", cv_cnn.CvCnn),
    sphere_design("cvraen", cvraen.Cvraen),
    sphere_design("sadoanet", sadoanet.SadoaNet),
    sphere_design("sdl", sdl.Sdl),
    NetworkSpec(
        name="separator",
        build=separator.SeparatorNetwork,
        config=separator.Config(),
        input=BeamExtractor(),
        recipe="talkers",
        objective="masks",
        build_export_signature=separator.build_signature,
    ),
)


def find_network_spec(name: str) -> NetworkSpec:
    """Return the network `name`. A name that ends in .py is a file, which is run and must define DESIGN."""
    if name.endswith(".py"):
        if not isinstance(
            user_spec := runpy.run_path(str(Path(name).expanduser())).get("DESIGN"), NetworkSpec
        ):
            raise InputError(f"{name} defines no DESIGN; see examples/my_network.py")
        return user_spec
    for spec in NETWORK_SPECS:
        if spec.name == normalize_name(name):
            return spec
    names = format_list([*(spec.name for spec in NETWORK_SPECS), "a Python file"], "or")
    raise InputError(f"the network {name!r} is unknown; use {names}")
