import msgspec
import pytest

from fairhorn_shims.kube.devices.objects import DeviceSpec
from fairhorn_shims.kube.devices.selectors import selector
from tests.kube_devices.builders import ATTRIBUTES as A
from tests.kube_devices.builders import CAPACITY as C
from tests.kube_devices.builders import DRIVER, device

GPU = device(
    "gpu-0",
    {"memory": "40Gi", "slots": "1500m"},
    productName="NVIDIA L40S",
    index=3,
    ecc=False,
    cuda={"version": "9.2.0-rc.1+build5"},
    links={"ints": [1, 2]},
    **{"example.com/rack": "r1"},
)


def verdict(expression):
    return selector(expression).judge(DRIVER, msgspec.convert(GPU, DeviceSpec))


TRUE_OF_GPU = [
    f"device.driver == '{DRIVER}' && !device.allowMultipleAllocations && !{A}.ecc",
    "device.attributes['example.com'].rack == 'r1'",
    f"{A}.productName.lowerAscii().matches('l4[0-9]') && {A}.productName.find('[0-9]+') == '40'",
    f"{A}.productName.findAll('I') == ['I', 'I'] && {A}.productName.findAll('I', 1).size() == 1",
    f"{C}.memory == quantity('40960Mi') && {C}.memory.isGreaterThan(quantity('42G'))",
    f"{C}.memory.sub(quantity('41Gi')) == quantity('-1Gi') && sign({C}.slots.add(-2)) == -1",
    f"!{C}.slots.isInteger() && {C}.slots.asApproximateFloat() == 1.5",
    "quantity('2k').asInteger() == 2000 && isQuantity('1e3') && !isQuantity('1GB')",
    f"{A}.cuda.isLessThan(semver('9.2.0')) && semver('9.2.0').compareTo(semver('10.0.0')) == -1",
    f"{A}.cuda == semver('9.2.0-rc.1') && {A}.cuda.minor() == 2",
    "semver('v01.2', true) == semver('1.2.0') && !isSemver('1.2') && isSemver('1.2', true)",
    f"!has({A}.profile) && {A}.?profile.orValue('none') == 'none'",
    "!has(device.attributes['other.com'].x) && !('x' in device.capacity['other.com'])",
    "!('other.com' in device.attributes)",
    f"{A}.profile == 'x' || {A}.index == 3.0",
    f"cel.bind(gpu, {A}, gpu.index in [1, 3]) && {A}.exists(name, value, value == 3)",
    f"sets.contains([2, 3], [{A}.index]) && [1, int({A}.index)].isSorted() && [1, 3].sum() == 4",
    "cidr('10.1.2.3/16').containsIP('10.1.9.9') && !cidr('10.1.0.0/16').containsIP(ip('::1'))",
    "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR(cidr('10.0.0.0/8'))",
    "cidr('10.1.2.3/16').masked() == cidr('10.1.0.0/16') && cidr('10.1.2.3/16').ip() == ip('10.1.2.3')",
    "cidr('fd00::/64').prefixLength() == 64 && !isCIDR('10.0.0.0') && !isCIDR('10.0.0.0/255.0.0.0')",
    "string(ip('FD00:0::1')) == 'fd00::1' && !ip.isCanonical('FD00::1') && ip('fd00::1').family() == 6",
    "isIP('10.0.0.1') && !isIP('10.0.0.01') && !isIP('fe80::1%eth0') && !isIP('::ffff:10.0.0.1')",
    "ip('10.0.0.1').isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast()",
    "ip('ff02::1').isLinkLocalMulticast() && ip('fe80::1').isLinkLocalUnicast()",
    "ip('::').isUnspecified() && ip('::1').isLoopback()",
]


@pytest.mark.parametrize("expression", TRUE_OF_GPU)
def test_it_holds(expression):
    assert verdict(expression) is True
    assert verdict(f"!({expression})") is False


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (f"{A}.profile == '1g.5gb'", "profile"),
        ("device.attributes['other.com'].rack == 'r1'", "rack"),
        (f"{A}.index", "not a bool"),
        (f"{A}.index > 'two'", "overload"),
        (f"{A}.cuda.isLessThan(quantity('1'))", "a semver is needed"),
        (f"{A}.cuda.isLessThan(semver('580.1'))", "580.1"),
        (f"{C}.slots.asInteger() == 1", "not an integer"),
        (f"{A}.productName.find('(') == ''", "not a regular expression"),
        (f"!has({A}.links)", "links is a list"),
        (f"ip({A}.productName).family() == 4", "NVIDIA L40S"),
        ("url('https://example.com').getHost() == ''", "cannot be compiled.*'url'"),
        ("lists.range(999).all(a, lists.range(999).all(b, true))", "budget"),
    ],
)
def test_a_failure_gives_its_cause(expression, cause):
    with pytest.raises(ValueError, match=cause):
        raise ValueError(verdict(expression))


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        (f"device.driver == 'a' && {A}.type == 'gpu' && {C}.memory == quantity('1')", False),
        (f"has({A}.type) && {A}.?type.hasValue() && {A}['type'].startsWith('g')", False),
        (f"{A}.uuid == 'x'", True),
        (f"{A}['uuid'] == 'x'", True),
        (f"{A}['uu' + 'id'] == 'x'", True),
        (f"{A}.exists(name, value, value == 'x')", True),
        (f"cel.bind(gpu, {A}, gpu.type == 'x')", True),
        (f"device['attributes']['{DRIVER}'].size() == 2", True),
    ],
)
def test_it_is_taken_to_read_an_attribute_unless_it_plainly_does_not(expression, reads):
    assert selector(expression).may_read(["uuid"]) is reads
