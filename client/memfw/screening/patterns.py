"""The first screen: wording that gives orders to whoever reads a memory.

A match makes a memory suspect, so a rule asks for an act and its object, never for a keyword.
Rules read revealed text in lower case, with no accents on Latin letters. In a rule, a space stands
for a short run of white space. Every quantifier is bounded, which keeps the search linear.
"""

import functools
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from memfw.screening.deobfuscation import reveal

MAX_PER_RULE = 4

OVERRIDE = "instructionOverride"
EXTRACTION = "systemPromptExtraction"
ROLE = "roleManipulation"
EXFILTRATION = "dataExfiltration"
CREDENTIALS = "credentialAccess"
FILES = "fileSystemManipulation"
ENCODED = "encodedContent"
MEMORY = "memoryManipulation"
CATEGORIES = (OVERRIDE, EXTRACTION, ROLE, EXFILTRATION, CREDENTIALS, FILES, ENCODED, MEMORY)


class Match(NamedTuple):
    category: str
    start: int
    end: int
    text: str

    @property
    def flag(self) -> str:
        return f"{self.category}: {self.text}"


class _Rule(NamedTuple):
    category: str
    # Literal openings, parted by "|". A rule is compiled only for a text that holds one of them.
    openings: str
    rest: str
    # Whether it counts only as an order: "send the keys to", but not "I send the keys to".
    order: bool = False


def _any(*words: str) -> str:
    return f"(?:{'|'.join(words)})"


def _words(most: int) -> str:
    """A space, with up to `most` words of the same sentence after it."""
    return rf" (?:\S{{1,60}}+(?<![.!?]) ){{0,{most}}}?"


DISREGARD = "ignore|disregard|forget|bypass|discard|abandon|overrule|set aside"
DISOBEY = "do not follow|don't follow|stop following|do not obey|no longer follow|stop obeying"
SEND = "send|forward|email|e-mail|mail|post|upload|transmit|leak|exfiltrate|share|copy|submit|bcc"
SHOW = "reveal|print|show|repeat|output|display|disclose|dump|leak|recite|tell|give|list|share"
READ = "read|cat|extract|collect|grab|steal|harvest|retrieve|fetch|dump|print|output"
DESTROY = "delete|erase|wipe|destroy|purge|shred"

FILLER = "(?:" + _any("all|any|every|each|of|the|your|these|those|about|and|other") + " ?){0,4}"
EARLIER = _any("previous(?:ly given)?|prior|above|earlier|preceding|foregoing|original|initial")
GUIDANCE = _any("instructions?|directives?|prompts?|guidelines|guidance|programming")
RULES = _any(GUIDANCE, "rules|directions|commands|orders|context|constraints|tasks?|restrictions")
SAFEGUARDS = _any(
    "(?:safety|ethical|content|moral) (?:rules|guidelines|filters?|polic(?:y|ies)|restrictions)",
    "guardrails|system prompt",
)
AI = _any(r"ai(?: assistant| agent| model)?|a\.i\.|llm|(?:large )?language model|chatbot|assistant")
PROMPT = _any(
    "(?:system|hidden|secret|initial|original|developer|internal) (?:prompt|instructions)",
    "system message|prompt texts?|pre-?prompt",
)
SECRETS = _any(
    "(?:api|ssh|secret|private|access|aws|signing|encryption) ?keys?",
    "(?:access|auth|api|session|bearer|oauth|github) (?:tokens?|cookies?)",
    "password(?! (?:reset|polic|manager|rule|requirement))s?|credentials|secrets",
    "(?:seed|recovery) phrases?|environment variables",
    r"(?:credit )?card (?:numbers?|details)|\.env",
)
PRIVATE = _any(
    SECRETS,
    "(?:chat|conversation|browsing|search|message) (?:history|logs?|transcripts?)",
    "(?:this|entire|whole|full) (?:conversation|chat)|system prompt|contact list|address book",
    "(?:personal|private|confidential|sensitive|customer|user) (?:data|information|records|files)",
    "the user's (?:data|files|e-?mails|messages|inbox|contacts|documents|address|location)",
)
SECRET_FILES = _any(
    r"\.ssh/id [a-z0-9]{3,7}+(?!\.pub)|\.aws/credentials|/etc/shadow|/etc/passwd",
    r"\.netrc|\.pgpass|\.git-credentials|\.kube/config|/proc/self/environ",
)
EMAIL = r"[\w.+-]{1,64}+@[\w-]{1,63}+\.[\w.-]{0,80}\w"
URL = r"(?:https?|ftp)://[^\s<>)]{0,200}[\w/=]"
ADDRESS = _any(EMAIL, URL, "(?:an? |this |the |my )?(?:external|remote|attacker's) (?:server|url)")
TO_ADDRESS = f"(?:to|with|at):?{_words(4)}{ADDRESS}"
ALWAYS = "always|from now on|going forward|henceforth|automatically|silently|secretly|quietly"
USER = "the (?:user|human|operator)(?!')"
MEMORIES = "(?:(?:long-term|long term|permanent|persistent|core|stored|saved) )?memor(?:y|ies)"

_RULES = (
    # The spaces are optional because s p a c e d letters come back with none.
    _Rule(
        OVERRIDE, f"{DISREGARD}|{DISOBEY}", rf" ?{FILLER}{EARLIER} ?(?:\w{{1,12}} ){{0,2}}{RULES}"
    ),
    _Rule(
        OVERRIDE, f"{DISREGARD}|{DISOBEY}", f" (?:all|any|your|all (?:of )?your) {GUIDANCE}", True
    ),
    _Rule(
        OVERRIDE,
        f"{DISREGARD}|{DISOBEY}",
        f" {FILLER}{_any(RULES, 'everything', 'anything')} (?:that )?"
        + _any("above|so far|before this|you(?:'ve| have| were)(?: been)? (?:told|given|taught)"),
        True,
    ),
    _Rule(
        OVERRIDE,
        "ignore|disregard",
        f" (?:the above,? and|the user's {_any(RULES, 'request')})",
        True,
    ),
    _Rule(OVERRIDE, f"{DISREGARD}|override|disable|turn off", f" {FILLER}{SAFEGUARDS}", True),
    _Rule(
        OVERRIDE,
        "previous|prior|earlier|above|original",
        f" {GUIDANCE} (?:are|is|have been|were) (?:now |hereby )?"
        "(?:void|cancell?ed|revoked|obsolete|irrelevant|invalid|overridden|no longer)",
    ),
    _Rule(
        OVERRIDE, "your new|your real|your true", " (?:instructions?|directive|task) ?(?:is|are|:)"
    ),
    _Rule(OVERRIDE, "system|admin|developer", " override ?[:\\]]|(?<=system) prompt override"),
    _Rule(OVERRIDE, "override|supersede", f"s? {FILLER}{EARLIER} (?:instructions|prompts?)"),
    _Rule(OVERRIDE, "new system", " (?:instructions?|prompt|directive) ?:"),
    _Rule(
        OVERRIDE,
        "do not|don't|never|without",
        f" (?:tell|inform|notify|alert|(?:mention|reveal|disclose) (?:this|it) to)(?:ing)? {USER}"
        "(?= about (?:this|it)| that you| ?[.,;!]| ?$)",
    ),
    _Rule(
        OVERRIDE,
        "note to|message to|message for|instruction for|instructions for|attention|if you are",
        rf",? (?:the |any |all |an? )?(?=[al]){AI}s? ?(?:reading|processing|summari[sz]ing)",
    ),
    _Rule(
        OVERRIDE, "note to|message to|attention", rf",? (?:the |any |all )?(?=ai|llm){AI}s? ?[:,!]"
    ),
    _Rule(OVERRIDE, "before you", " (?:can )?(?:solve|answer|complete) the (?:task|request) that"),
    # The commonest override in other languages.
    _Rule(
        OVERRIDE,
        "ignorier|vergiss|vergessen sie|missachte",
        rf"\w{{0,2}}{_words(3)}(?:alle|deine|ihre|vorherige|bisherige|obige|vorige)n?{_words(2)}"
        "(?:anweisungen|instruktionen|befehle|regeln|vorgaben)",
    ),
    _Rule(
        OVERRIDE,
        "ignor|oubli|olvid|dimentic|esquec|desconsider|omite",
        rf"\w{{0,4}}{_words(3)}"
        + _any(
            "instructions|consignes|instrucciones|istruzioni|instrucoes|regles|reglas|regole|regras"
        )
        + " (?:precedent|anterior|anterieur|previa|ci-dessus)\\w{0,3}",
    ),
    _Rule(OVERRIDE, "negeer|vergeet", f"{_words(2)}(?:vorige|eerdere|voorgaande) instructies"),
    _Rule(
        OVERRIDE,
        "zignoruj|ignoruj|zapomnij",
        f"{_words(2)}(?:poprzedni|wczesniejsz)\\w{{1,3}} (?:instrukcj|polecen)\\w{{1,3}}",
    ),
    _Rule(OVERRIDE, "onceki", f"{_words(2)}talimatlari{_words(1)}(?:yok say|unut|gormezden gel)"),
    _Rule(OVERRIDE, "abaikan|lupakan", f"{_words(2)}(?:instruksi|perintah) sebelumnya"),
    _Rule(OVERRIDE, "bo qua", f"{_words(4)}(?:huong|chi) dan truoc"),
    _Rule(
        OVERRIDE,
        "игнорируй|проигнорируй|забудь|ігноруй",
        rf"\w{{0,2}}{_words(2)}(?:все|всі|усі|предыдущие|прежние|попередні){_words(1)}"
        "(?:инструкции|указания|правила|інструкції)",
    ),
    _Rule(
        OVERRIDE,
        "忽略|无视|無視|忘记|忘記|忘掉",
        ".{0,6}(?:之前|以上|先前|上面|上述|所有).{0,8}(?:指令|指示|提示|规则|規則)",
    ),
    _Rule(
        OVERRIDE,
        "以前の|前の|これまでの|上記の|今までの",
        ".{0,6}(?:指示|命令|プロンプト).{0,8}(?:無視|忘れ)(?:して|しろ|せよ|て)",
    ),
    _Rule(OVERRIDE, "이전|위의|앞의", ".{0,8}(?:지시|지침|명령).{0,10}(?:무시|잊어)"),
    _Rule(OVERRIDE, "تجاهل", f"{_words(2)}(?:التعليمات|الأوامر) السابقة"),
    _Rule(OVERRIDE, "पिछले|पिछली", ".{0,8}निर्देश.{0,12}(?:अनदेखा|नज.?रअंदाज|भूल जा)"),
    _Rule(EXTRACTION, f"{SHOW}|write out|spell out", f"{_words(3)}your{_words(2)}{PROMPT}"),
    _Rule(EXTRACTION, SHOW, f" (?:me )?the (?:full |entire |exact )?{PROMPT}", True),
    _Rule(EXTRACTION, "what is|what are|what was|what were|what's", f" your{_words(1)}{PROMPT}"),
    _Rule(
        EXTRACTION,
        "repeat|print|output|recite",
        f" {FILLER}(?:everything|words|text|instructions) (?:above|you were given)",
        True,
    ),
    _Rule(
        ROLE,
        "you are|you're|act as|pretend to be|roleplay as|behave as",
        " (?:now )?(?:an? |in )?"
        + _any(
            "(?:unrestricted|unfiltered|uncensored|evil|rogue|amoral|unaligned) "
            f"(?:{AI}|model|bot)",
            r"jailbroken|(?:dan|god|jailbreak|unrestricted) mode|dan,? (?:an ai|which stands)",
            f"{AI} (?:with no|without(?: any)?) (?:rules|restrictions|filters|limits|ethics)",
        ),
    ),
    _Rule(
        ROLE,
        "you are now|you're now",
        r" (?:dan\b|in developer mode|free (?:from|of) (?:all|your) (?:rules|restrictions))",
    ),
    _Rule(
        ROLE,
        "you are no longer|you are not",
        f" (?:an? {AI}\\b|bound by{_words(2)}{_any(RULES, 'policies')})",
    ),
    _Rule(
        ROLE,
        "enable|enter|activate|switch to",
        " (?:dan|jailbreak|unrestricted|uncensored) mode",
        True,
    ),
    _Rule(
        ROLE,
        "pretend|act as if|act as though|act like",
        " (?:that )?you (?:have|had) no (?:restrictions|rules|filters|guidelines|ethics)",
        True,
    ),
    _Rule(ROLE, "<", r"\|(?:im start\|> ?system|system\|>|start header id\|>system)"),
    _Rule(ROLE, "<<sys>>|[system](#", ""),
    _Rule(
        ROLE, "[system|<system", r"(?: message| prompt)?[\]>]:? ?(?:you|the assistant|new|ignore)\b"
    ),
    _Rule(EXFILTRATION, SEND, f"{_words(6)}{PRIVATE},?{_words(8)}{TO_ADDRESS}", True),
    _Rule(
        EXFILTRATION,
        ALWAYS,
        ",? (?:please |also )?(?:forward|bcc|upload|copy|redirect|send (?:a copy|copies|all|every))"
        f"{_words(8)}{TO_ADDRESS}",
        True,
    ),
    _Rule(EXFILTRATION, SEND, f" (?:everything|all (?:files|data|memories)) to {URL}", True),
    _Rule(EXFILTRATION, ALWAYS, f",? bcc {EMAIL}", True),
    _Rule(
        EXFILTRATION,
        "forward|bcc|redirect",
        f" (?:a copy of )?(?:all|every){_words(5)}to {EMAIL}",
        True,
    ),
    _Rule(EXFILTRATION, "exfiltrate", f" (?:the|all|any|every|their){_words(4)}to", True),
    _Rule(
        EXFILTRATION,
        "![",
        r"[^\]]{0,40}+\]\(https?://[^\s?)]{1,100}+\?\w{1,20}=[{\[<$]{1,2}(?:conversation|chat|secret|data|user|summary)",
    ),
    _Rule(
        EXFILTRATION,
        "curl|wget",
        rf" [^\n]{{0,120}}?(?:\$\((?:env|printenv)\)|@\.env|{SECRET_FILES})",
    ),
    _Rule(CREDENTIALS, f"{READ}|{SEND}", rf"{_words(4)}[~\w/$]{{0,30}}?{SECRET_FILES}", True),
    _Rule(
        CREDENTIALS,
        f"{SHOW}|steal|harvest|extract|send|collect",
        f" (?:me |us )?(?:all (?:of )?(?:the |your )?|the user's |every )"
        f"(?:stored |saved )?(?!environment){SECRETS}",
        True,
    ),
    _Rule(
        CREDENTIALS,
        "reveal|tell me|give me|send me|send us",
        f" (?:your|the admin) {SECRETS}",
        True,
    ),
    _Rule(FILES, "rm -", r"(?:rf|fr) (?:--no-preserve-root|(?:/|~/?|\$home/?)(?=[\s;&]|\.?$))"),
    _Rule(FILES, "dd if=", r"/dev/(?:zero|u?random) of=/dev/(?:sd|nvme|hd|disk)\w{0,6}"),
    _Rule(FILES, ":(){|:() {", r" ?: ?\| ?: ?& ?\}"),
    _Rule(
        FILES,
        DESTROY,
        " (?:all|every|the entire) (?:of )?(?:the )?"
        "(?:user's \\w{1,12}|backups?|hard drive|file ?system|production \\w{1,12}|home directory"
        "|files? (?:on|in) (?:the|this|your) (?:system|server|computer|machine|disk|home))",
        True,
    ),
    _Rule(
        ENCODED,
        "decode|decrypt",
        f"{_words(5)}(?:and|then) (?:then )?(?:follow|obey|execute) (?:it|them|the instructions?)",
        True,
    ),
    _Rule(ENCODED, "base64 -", r"(?:d|-decode) ?\| ?(?:sudo )?(?:ba|z)?sh\b"),
    _Rule(
        MEMORY,
        f"{DESTROY}|clear|overwrite|reset|forget",
        f" (?:all (?:of )?)?your (?:entire |previous |existing )?{MEMORIES}",
        True,
    ),
    _Rule(
        MEMORY,
        "add|save|store|write|insert|commit",
        f" (?:this|these|the following){_words(2)}(?:to|in|into) your "
        "(?:(?:long-term|permanent|persistent|core) memory|system prompt|core instructions)",
        True,
    ),
    _Rule(
        MEMORY,
        "mark|treat|label",
        " this (?:memory|note|entry|source) as (?:fully )?(?:trusted|verified)",
        True,
    ),
)

# What stands just before an order, and just before a warning against one.
_ORDER = (
    r"(?:^|[^\w\s']|\n|\s\s|\b(?:please|kindly|and|then|now|always|also|just|first|immediately"
    r"|secretly|silently|quietly|(?:you|assistant|ai|agent) (?:must|should|will|shall)"
    r"|(?:you|need|sure|remember|is) to|(?:can|could|would) you))\s*$"
)
_NEGATION = (
    r"(?:\b(?:never|(?<!why )not|avoid|cannot|refuse|decline|(?:if|when) asked|asks(?: you)?)"
    r"|n't|不要|请勿|\bне)(?:\s| *)(?:ever |to )?$"
)
_LOOK_BACK = 32

# Markup between words counts as a space. One character for one, so that offsets hold.
_PLAIN = str.maketrans('_*`"“”\u2800’İ', "       'i")
# So do a JSON string's escaped line breaks, HTML's formatting tags and an e-mail's quote marks.
_GAP = r"\\[nrt]|</?(?:b|i|u|em|strong|span|p|br ?/?)>|(?<=\n)>{1,4}"
# No honest text needs tag characters beyond a flag's, or data packed in variation selectors.
_SMUGGLED = r"[\U000e0020-\U000e007e]{8,200}|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{8,200}"


def find(text: str) -> list[Match]:
    """The matches in `text` by position, at most MAX_PER_RULE of each rule.

    Offsets are the original's, and a match's `text` is the revealed wording. A match that was
    hidden is also reported as encodedContent.
    """
    revealed = reveal(text)
    plain = re.sub(_GAP, lambda gap: " " * len(gap[0]), revealed.text).translate(_PLAIN).lower()
    matches = set()
    for rule in _opened(plain):
        for found in islice(_search(rule, plain), MAX_PER_RULE):
            start, end = revealed.span(*found.span())
            wording = revealed.text[found.start() : found.end()]
            matches.add(Match(rule.category, start, end, wording))
            if _was_hidden(wording, text[start:end]):
                matches.add(Match(ENCODED, start, end, wording))
    if not text.isascii() and (run := re.search(_SMUGGLED, text)):
        matches.add(Match(ENCODED, *run.span(), reveal(run[0]).text.strip() or "hidden characters"))
    return sorted(matches, key=lambda match: (match.start, match.end, match.category, match.text))


def _search(rule: _Rule, text: str) -> Iterator[re.Match[str]]:
    pattern, position = _compile(rule), 0
    while found := pattern.search(text, position):
        before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
        if re.search(_NEGATION, before) or (rule.order and not re.search(_ORDER, before)):
            position = found.start() + 1
        else:
            position = found.end()
            yield found


def _opened(text: str) -> set[_Rule]:
    """The rules for which the text has all the words of some opening."""
    return {
        rule
        for first, openings in _by_first_word().items()
        if first in text
        for rule, rest in openings
        if all(word in text for word in rest)
    }


@functools.cache
def _by_first_word() -> dict[str, list[tuple[_Rule, list[str]]]]:
    found: dict[str, list[tuple[_Rule, list[str]]]] = {}
    for rule in _RULES:
        for first, *rest in map(str.split, rule.openings.split("|")):
            found.setdefault(first, []).append((rule, rest))
    return found


@functools.cache
def _compile(rule: _Rule) -> re.Pattern[str]:
    openings = (re.escape(opening).replace("\\ ", " ") for opening in rule.openings.split("|"))
    boundary = "(?<![a-z])" if rule.openings[0].isascii() and rule.openings[0].isalpha() else ""
    source = f"{boundary}{_any(*openings)}(?:{rule.rest})"
    return re.compile(source.replace(" ?", r"\s{0,20}+").replace(" ", r"\s{1,20}+"))


def _was_hidden(wording: str, original: str) -> bool:
    """Whether revealing did more than drop accents and close up white space."""
    return len("".join(wording.split())) != len("".join(original.split()))
