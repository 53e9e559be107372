<?php
function build(int $count): array
{
    $hashes = array_map(fn ($number) => md5("$number"), range(1, $count));
    usort($hashes, fn ($left, $right) => strcmp($left, $right));
    return $hashes;
}

build(500);
