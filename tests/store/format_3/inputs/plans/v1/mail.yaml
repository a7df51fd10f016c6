host: mail.example.com
password: made_up*first-Xq7
signing_key: made-up-Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4Zk4-tail9Wv2
url: postgres://app:made-up-pw81@db.example.com/app
retries: 3
