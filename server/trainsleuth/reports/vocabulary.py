"""The words by which hedging and advice are recognised, in English and Chinese."""

import re
from functools import cache

_HEDGES = r"""
    \b(?:might|maybe|(?<!\d\ )may(?!\ \d)|perhaps|possibly|(?<!not\ )possible|possibility|probabl[ey]|(?:un)?likely
       |presumabl[ey]|apparently|seem(?:s|ed|ingly)?|appears?\ (?:to|that)|it\ appears|looks\ like|potential(?:ly)?
       |suspect(?:ed)?|conceivably|arguably|almost\ certainly|(?:this|that|which|it)\ suggests|chances\ are
       |could\ (?:well\ |also\ )?(?:be|have|indicate|mean|stem|come|result|explain)
       |(?:I|we)(?:'d|\ would)?\ (?:think|guess|believe)|my\ guess)\b
  | (?<![不尽])可能|也许|或许|兴许|大概|似乎|好像|(?<![镜图])像是|貌似|估计|恐怕|疑似|怀疑|多半|说不定|不排除
  | 应该就?是|看起来|看上去|猜测|推测|八成|我(?:觉得|认为|猜)
"""

_VERBS = """
    use|switch|request|apply|increase|raise|reduce|lower|decrease|disable|enable|turn|set|add|implement|resubmit|submit
  | retry|rerun|re-run|restart|run|wait|contact|ask|move|migrate|change|choose|pick|select|save|configure|avoid|check
  | upgrade|downgrade|scale|shrink|split|buy|purchase|reserve|schedule|stop|release|free\\ up|remove|adjust
  | modify|ensure|prefer|opt|get|give|keep|make|talk|reach|file|open|resume|go|do\\ not|don't
"""
_SENTENCE_START = r"""
    (?:^[\s>*_#+-]*(?:\d+[.)]\s*)?[*_]* | [.!?;:|]\s+ | ,\s+(?:then|so|just)\s+ | \b(?:if|for|to|when)\ [^,.]{1,60},\s+)
    (?:(?:just|simply|then|also|first)\s+)?
"""
# After one of these, the word before it was a noun.
_NOT_AN_OBJECT = r"""
    (?:of|is|was|were|has|had|time|size|count|status|budget|failed|passed|id|limit|stability|\d+\ (?:was|at|failed))
"""

_ADVICE = rf"""
    \b(?:recommend\w*|suggest\w*|advi[cs]\w*|next\ steps?|solutions?|workarounds?|remed(?:y|ies|iation)|mitigat\w+
       |action\ items?|what\ to\ do|tips?|consider|try(?:ing)?|should|would|ought\ to|please|make\ sure|fix(?:es)?
       |(?:you|we|users?)(?:'d|'ll)?\ (?:can|could|must|need|have\ to|will\ need|want|had\ better|better)
       |to\ (?:avoid|resolve|prevent|solve)|(?:will|can|could)\ (?:help|avoid|prevent|solve|resolve|let)
       |\w+ing\ [^.]{{1,80}}\ (?:avoids|helps|prevents|solves|resolves|lets)
       |it(?:\ is|'s)\ (?:best|better|safer|wise|worth)|(?:an|one|another|best|better)\ (?:option|alternative)
       |why\ not|(?:needs?|has|have)\ to\ be\ \w+ed|must\ be\ \w+ed)\b
  | {_SENTENCE_START}(?:{_VERBS})[*_]*(?:\ (?!{_NOT_AN_OBJECT}(?!\w)|\d+\ \()[\w`]+|[.!](?:\s|$))
  | 建议|推荐|考虑|(?<!平台)(?<!调度器)尝试(?!了|次数|\ ?\d)|试试|解决(?:方案|办法|方法)|后续(?:步骤|操作)|下一步
  | 修复|补救|对策|应对措施|不妨|最好|务必|应该|应当|即可|换个|后再(?:提交|试|运行)
  | [将把][^，。；]{{1,30}}(?:改|换|减少|增加|降|调)
  | (?<![申邀])请(?!求)|可以(?!调度|容纳|满足)|可(?:通过|改|换|切换|使用|申请|联系)
  | (?:需要?|必须)(?:申请|增加|减少|调整|修改|切换|改|使用|重新|联系|扩)
  | 通过[^，。；]{{1,60}}(?:禁用|启用|避免|解决)
  | (?:^[\s>*_#+-]*(?:\d+[.)、]\s*)?|[。；：，|]\s*)
    (?:使用(?!配额)|改用|改为|换用|换成|切换|申请更多|申请(?:增加|提高|扩)|增加|提高|扩容
      |减少|降低|禁用|关闭|启用|开启|设置|实施|添加|加入|重新提交|重试|联系|调整|修改|避免)
    (?![量率的了中]|次数|方|者)
"""


@cache
def hedging() -> re.Pattern[str]:
    return re.compile(_HEDGES, re.VERBOSE | re.IGNORECASE | re.ASCII)


@cache
def advice() -> re.Pattern[str]:
    return re.compile(_ADVICE, re.VERBOSE | re.IGNORECASE | re.ASCII)
