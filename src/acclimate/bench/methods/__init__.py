"""Every method of the tables, in the tables' order."""

from acclimate.bench.methods.arm import Arm, ArmOnline
from acclimate.bench.methods.base import BALANCED, EPISODIC, SHUFFLED, Method, Rival
from acclimate.bench.methods.bn_adapt import ArmBn, BnAdapt
from acclimate.bench.methods.dann import Dann
from acclimate.bench.methods.drnn import Drnn
from acclimate.bench.methods.erm import Erm, Uw
from acclimate.bench.methods.icrm import Icrm
from acclimate.bench.methods.mmd import Mmd
from acclimate.bench.methods.section3 import Section3
from acclimate.bench.methods.t3a import T3a
from acclimate.bench.methods.tent import Tent
from acclimate.bench.methods.ttt import Ttt

__all__ = ["BALANCED", "EPISODIC", "METHODS", "SHUFFLED", "Erm", "Method", "Rival"]

METHODS = {
    method.name: method
    for method in (
        Method("erm", Erm),
        Method("uw", Uw),
        Method("drnn", Drnn),
        Method("dann", Dann),
        Method("mmd", Mmd),
        Method("bn-adapt", Erm, BnAdapt),
        Method("ttt", Ttt),
        Method("tent", Erm, Tent),
        Method("t3a", Erm, T3a),
        Method("arm-bn", ArmBn),
        Method("arm", Arm),
        Method("arm-online", Arm, ArmOnline),
        Method("icrm", Icrm, presets=("fast",)),
        Method("section3", Section3),
        Method("static", "static"),
        Method("cumsum", "cumsum"),
        Method("uncertainty", "uncertainty"),
    )
}
