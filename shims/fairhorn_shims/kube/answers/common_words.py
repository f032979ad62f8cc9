"""Words that say nothing of whose work is meant, even if somebody has named a pod so.

Hiding them would let one pod called `node` or `a` garble everyone's answers. A word that is missing here is
only hidden more often than it need be.
"""

_WORDS = """
    a about add affinity after ago ahead all allocation allocations allow alone also an and another anti any
    application applications are as ask asked asks at attribute back be been before behind being beside best
    block budget but by can cannot cause causes claim closest com confirm confirmed correct could cpu day
    declare declared declares default do does drained each else empty end ended ends enough even every
    evicting fairhorn far fewer first fit fits for free freed from full gang give go gpu group guarantee
    guaranteed had has have held higher history hold holds if in is it its just largest lasts later leaves
    left less let lets level limit limits line little manager match max maximum may member members memory
    month more move much must name namespace needs never next no node nodes none not nothing now nvidia of off
    older on once one only operator or other others out outside over own part partition parts paused period
    place placed placeholder placeholders pod pods policy preempt preempted preemption prefer priority
    promised put queue queues rack raise read ready relax release released remove renewal renews require
    required reserved resource room ruled run running runs runtime runtimes scheduler shim short shorter slot
    so some spent spread start starts still stop submit submitted suitable tainted take than that the their
    them there these they this time to together tolerate too under unless until up use user uses vcore wait
    waiting waits was week were what when where whether which whole why wider will with within work would yet
"""
COMMON_WORDS = frozenset(_WORDS.split())
